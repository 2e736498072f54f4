module @lazuli {
  func.func @main(%arg0: tensor<2xi64>, %arg1: tensor<3x2xf32>, %arg2: tensor<i64>, %arg3: tensor<1xi64>) -> (tensor<2x2xf32>, tensor<i64>, tensor<8xf32>, tensor<i64>, tensor<3xi64>) {
    %0 = stablehlo.reshape %arg3 : (tensor<1xi64>) -> tensor<i64>
    %c = stablehlo.constant dense<1> : tensor<i64>
    %1 = stablehlo.add %arg2, %c : tensor<i64>
    %c_0 = stablehlo.constant dense<3> : tensor<i64>
    %c_1 = stablehlo.constant dense<0> : tensor<i64>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i64>) -> tensor<2xi64>
    %3 = stablehlo.compare LT, %arg0, %2 : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi1>
    %4 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i64>) -> tensor<2xi64>
    %5 = stablehlo.compare GE, %arg0, %4 : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi1>
    %6 = stablehlo.and %5, %3 : tensor<2xi1>
    %7 = stablehlo.not %6 : tensor<2xi1>
    %c_2 = stablehlo.constant dense<false> : tensor<i1>
    %8 = stablehlo.reduce(%7 init: %c_2) applies stablehlo.or across dimensions = [0] : (tensor<2xi1>, tensor<i1>) -> tensor<i1>
    %c_3 = stablehlo.constant dense<-9223372036854775808> : tensor<i64>
    %9 = stablehlo.broadcast_in_dim %c_3, dims = [] : (tensor<i64>) -> tensor<2xi64>
    %10 = stablehlo.select %6, %9, %arg0 : tensor<2xi1>, tensor<2xi64>
    %c_4 = stablehlo.constant dense<-9223372036854775808> : tensor<i64>
    %11 = stablehlo.reduce(%10 init: %c_4) applies stablehlo.maximum across dimensions = [0] : (tensor<2xi64>, tensor<i64>) -> tensor<i64>
    %12 = stablehlo.reshape %arg0 : (tensor<2xi64>) -> tensor<2x1xi64>
    %13 = "stablehlo.gather"(%arg1, %12) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 2>}> : (tensor<3x2xf32>, tensor<2x1xi64>) -> tensor<2x2xf32>
    %cst = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %14 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x2xf32>
    %15 = stablehlo.multiply %13, %14 : tensor<2x2xf32>
    %16 = stablehlo.bitcast_convert %0 : (tensor<i64>) -> tensor<ui64>
    %17 = stablehlo.iota dim = 0 : tensor<8xui64>
    %c_5 = stablehlo.constant dense<4294967295> : tensor<ui64>
    %18 = stablehlo.broadcast_in_dim %c_5, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %19 = stablehlo.and %17, %18 : tensor<8xui64>
    %20 = stablehlo.broadcast_in_dim %16, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %21 = stablehlo.xor %17, %20 : tensor<8xui64>
    %c_6 = stablehlo.constant dense<32> : tensor<ui64>
    %22 = stablehlo.broadcast_in_dim %c_6, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %23 = stablehlo.shift_right_logical %21, %22 : tensor<8xui64>
    %c_7 = stablehlo.constant dense<3528905107> : tensor<ui64>
    %24 = stablehlo.broadcast_in_dim %c_7, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %25 = stablehlo.multiply %19, %24 : tensor<8xui64>
    %c_8 = stablehlo.constant dense<0> : tensor<ui64>
    %26 = stablehlo.add %16, %c_8 : tensor<ui64>
    %c_9 = stablehlo.constant dense<32> : tensor<ui64>
    %27 = stablehlo.broadcast_in_dim %c_9, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %28 = stablehlo.shift_right_logical %25, %27 : tensor<8xui64>
    %29 = stablehlo.broadcast_in_dim %26, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %30 = stablehlo.xor %28, %29 : tensor<8xui64>
    %31 = stablehlo.xor %30, %23 : tensor<8xui64>
    %c_10 = stablehlo.constant dense<4294967295> : tensor<ui64>
    %32 = stablehlo.broadcast_in_dim %c_10, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %33 = stablehlo.and %31, %32 : tensor<8xui64>
    %c_11 = stablehlo.constant dense<3528905107> : tensor<ui64>
    %34 = stablehlo.broadcast_in_dim %c_11, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %35 = stablehlo.multiply %33, %34 : tensor<8xui64>
    %c_12 = stablehlo.constant dense<2654435769> : tensor<ui64>
    %36 = stablehlo.add %16, %c_12 : tensor<ui64>
    %c_13 = stablehlo.constant dense<32> : tensor<ui64>
    %37 = stablehlo.broadcast_in_dim %c_13, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %38 = stablehlo.shift_right_logical %35, %37 : tensor<8xui64>
    %39 = stablehlo.broadcast_in_dim %36, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %40 = stablehlo.xor %38, %39 : tensor<8xui64>
    %41 = stablehlo.xor %40, %25 : tensor<8xui64>
    %c_14 = stablehlo.constant dense<4294967295> : tensor<ui64>
    %42 = stablehlo.broadcast_in_dim %c_14, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %43 = stablehlo.and %41, %42 : tensor<8xui64>
    %c_15 = stablehlo.constant dense<3528905107> : tensor<ui64>
    %44 = stablehlo.broadcast_in_dim %c_15, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %45 = stablehlo.multiply %43, %44 : tensor<8xui64>
    %c_16 = stablehlo.constant dense<1013904242> : tensor<ui64>
    %46 = stablehlo.add %16, %c_16 : tensor<ui64>
    %c_17 = stablehlo.constant dense<32> : tensor<ui64>
    %47 = stablehlo.broadcast_in_dim %c_17, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %48 = stablehlo.shift_right_logical %45, %47 : tensor<8xui64>
    %49 = stablehlo.broadcast_in_dim %46, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %50 = stablehlo.xor %48, %49 : tensor<8xui64>
    %51 = stablehlo.xor %50, %35 : tensor<8xui64>
    %c_18 = stablehlo.constant dense<4294967295> : tensor<ui64>
    %52 = stablehlo.broadcast_in_dim %c_18, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %53 = stablehlo.and %51, %52 : tensor<8xui64>
    %c_19 = stablehlo.constant dense<3528905107> : tensor<ui64>
    %54 = stablehlo.broadcast_in_dim %c_19, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %55 = stablehlo.multiply %53, %54 : tensor<8xui64>
    %c_20 = stablehlo.constant dense<3668340011> : tensor<ui64>
    %56 = stablehlo.add %16, %c_20 : tensor<ui64>
    %c_21 = stablehlo.constant dense<32> : tensor<ui64>
    %57 = stablehlo.broadcast_in_dim %c_21, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %58 = stablehlo.shift_right_logical %55, %57 : tensor<8xui64>
    %59 = stablehlo.broadcast_in_dim %56, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %60 = stablehlo.xor %58, %59 : tensor<8xui64>
    %61 = stablehlo.xor %60, %45 : tensor<8xui64>
    %c_22 = stablehlo.constant dense<4294967295> : tensor<ui64>
    %62 = stablehlo.broadcast_in_dim %c_22, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %63 = stablehlo.and %61, %62 : tensor<8xui64>
    %c_23 = stablehlo.constant dense<3528905107> : tensor<ui64>
    %64 = stablehlo.broadcast_in_dim %c_23, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %65 = stablehlo.multiply %63, %64 : tensor<8xui64>
    %c_24 = stablehlo.constant dense<2027808484> : tensor<ui64>
    %66 = stablehlo.add %16, %c_24 : tensor<ui64>
    %c_25 = stablehlo.constant dense<32> : tensor<ui64>
    %67 = stablehlo.broadcast_in_dim %c_25, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %68 = stablehlo.shift_right_logical %65, %67 : tensor<8xui64>
    %69 = stablehlo.broadcast_in_dim %66, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %70 = stablehlo.xor %68, %69 : tensor<8xui64>
    %71 = stablehlo.xor %70, %55 : tensor<8xui64>
    %c_26 = stablehlo.constant dense<4294967295> : tensor<ui64>
    %72 = stablehlo.broadcast_in_dim %c_26, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %73 = stablehlo.and %71, %72 : tensor<8xui64>
    %c_27 = stablehlo.constant dense<3528905107> : tensor<ui64>
    %74 = stablehlo.broadcast_in_dim %c_27, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %75 = stablehlo.multiply %73, %74 : tensor<8xui64>
    %c_28 = stablehlo.constant dense<387276957> : tensor<ui64>
    %76 = stablehlo.add %16, %c_28 : tensor<ui64>
    %c_29 = stablehlo.constant dense<32> : tensor<ui64>
    %77 = stablehlo.broadcast_in_dim %c_29, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %78 = stablehlo.shift_right_logical %75, %77 : tensor<8xui64>
    %79 = stablehlo.broadcast_in_dim %76, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %80 = stablehlo.xor %78, %79 : tensor<8xui64>
    %81 = stablehlo.xor %80, %65 : tensor<8xui64>
    %c_30 = stablehlo.constant dense<4294967295> : tensor<ui64>
    %82 = stablehlo.broadcast_in_dim %c_30, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %83 = stablehlo.and %81, %82 : tensor<8xui64>
    %c_31 = stablehlo.constant dense<3528905107> : tensor<ui64>
    %84 = stablehlo.broadcast_in_dim %c_31, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %85 = stablehlo.multiply %83, %84 : tensor<8xui64>
    %c_32 = stablehlo.constant dense<3041712726> : tensor<ui64>
    %86 = stablehlo.add %16, %c_32 : tensor<ui64>
    %c_33 = stablehlo.constant dense<32> : tensor<ui64>
    %87 = stablehlo.broadcast_in_dim %c_33, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %88 = stablehlo.shift_right_logical %85, %87 : tensor<8xui64>
    %89 = stablehlo.broadcast_in_dim %86, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %90 = stablehlo.xor %88, %89 : tensor<8xui64>
    %91 = stablehlo.xor %90, %75 : tensor<8xui64>
    %c_34 = stablehlo.constant dense<4294967295> : tensor<ui64>
    %92 = stablehlo.broadcast_in_dim %c_34, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %93 = stablehlo.and %91, %92 : tensor<8xui64>
    %c_35 = stablehlo.constant dense<3528905107> : tensor<ui64>
    %94 = stablehlo.broadcast_in_dim %c_35, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %95 = stablehlo.multiply %93, %94 : tensor<8xui64>
    %c_36 = stablehlo.constant dense<1401181199> : tensor<ui64>
    %96 = stablehlo.add %16, %c_36 : tensor<ui64>
    %c_37 = stablehlo.constant dense<32> : tensor<ui64>
    %97 = stablehlo.broadcast_in_dim %c_37, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %98 = stablehlo.shift_right_logical %95, %97 : tensor<8xui64>
    %99 = stablehlo.broadcast_in_dim %96, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %100 = stablehlo.xor %98, %99 : tensor<8xui64>
    %101 = stablehlo.xor %100, %85 : tensor<8xui64>
    %c_38 = stablehlo.constant dense<4294967295> : tensor<ui64>
    %102 = stablehlo.broadcast_in_dim %c_38, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %103 = stablehlo.and %101, %102 : tensor<8xui64>
    %c_39 = stablehlo.constant dense<3528905107> : tensor<ui64>
    %104 = stablehlo.broadcast_in_dim %c_39, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %105 = stablehlo.multiply %103, %104 : tensor<8xui64>
    %c_40 = stablehlo.constant dense<4055616968> : tensor<ui64>
    %106 = stablehlo.add %16, %c_40 : tensor<ui64>
    %c_41 = stablehlo.constant dense<32> : tensor<ui64>
    %107 = stablehlo.broadcast_in_dim %c_41, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %108 = stablehlo.shift_right_logical %105, %107 : tensor<8xui64>
    %109 = stablehlo.broadcast_in_dim %106, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %110 = stablehlo.xor %108, %109 : tensor<8xui64>
    %111 = stablehlo.xor %110, %95 : tensor<8xui64>
    %c_42 = stablehlo.constant dense<4294967295> : tensor<ui64>
    %112 = stablehlo.broadcast_in_dim %c_42, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %113 = stablehlo.and %111, %112 : tensor<8xui64>
    %c_43 = stablehlo.constant dense<3528905107> : tensor<ui64>
    %114 = stablehlo.broadcast_in_dim %c_43, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %115 = stablehlo.multiply %113, %114 : tensor<8xui64>
    %c_44 = stablehlo.constant dense<2415085441> : tensor<ui64>
    %116 = stablehlo.add %16, %c_44 : tensor<ui64>
    %c_45 = stablehlo.constant dense<32> : tensor<ui64>
    %117 = stablehlo.broadcast_in_dim %c_45, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %118 = stablehlo.shift_right_logical %115, %117 : tensor<8xui64>
    %119 = stablehlo.broadcast_in_dim %116, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %120 = stablehlo.xor %118, %119 : tensor<8xui64>
    %121 = stablehlo.xor %120, %105 : tensor<8xui64>
    %c_46 = stablehlo.constant dense<4294967295> : tensor<ui64>
    %122 = stablehlo.broadcast_in_dim %c_46, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %123 = stablehlo.and %121, %122 : tensor<8xui64>
    %c_47 = stablehlo.constant dense<4294967295> : tensor<ui64>
    %124 = stablehlo.broadcast_in_dim %c_47, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %125 = stablehlo.and %115, %124 : tensor<8xui64>
    %c_48 = stablehlo.constant dense<32> : tensor<ui64>
    %126 = stablehlo.broadcast_in_dim %c_48, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %127 = stablehlo.shift_left %123, %126 : tensor<8xui64>
    %128 = stablehlo.or %127, %125 : tensor<8xui64>
    %c_49 = stablehlo.constant dense<40> : tensor<ui64>
    %129 = stablehlo.broadcast_in_dim %c_49, dims = [] : (tensor<ui64>) -> tensor<8xui64>
    %130 = stablehlo.shift_right_logical %128, %129 : tensor<8xui64>
    %131 = stablehlo.convert %130 : (tensor<8xui64>) -> tensor<8xi32>
    %132 = stablehlo.convert %131 : (tensor<8xi32>) -> tensor<8xf32>
    %cst_50 = stablehlo.constant dense<5.96046448E-8> : tensor<f32>
    %133 = stablehlo.broadcast_in_dim %cst_50, dims = [] : (tensor<f32>) -> tensor<8xf32>
    %134 = stablehlo.multiply %132, %133 : tensor<8xf32>
    %135 = stablehlo.convert %8 : (tensor<i1>) -> tensor<i64>
    %136 = stablehlo.reshape %135 : (tensor<i64>) -> tensor<1xi64>
    %137 = stablehlo.reshape %11 : (tensor<i64>) -> tensor<1xi64>
    %138 = stablehlo.reshape %c_0 : (tensor<i64>) -> tensor<1xi64>
    %139 = stablehlo.concatenate %136, %137, %138, dim = 0 : (tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<3xi64>
    return %15, %1, %134, %1, %139 : tensor<2x2xf32>, tensor<i64>, tensor<8xf32>, tensor<i64>, tensor<3xi64>
  }
}
