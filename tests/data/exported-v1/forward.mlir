module @lazuli {
func.func @main(%0: tensor<2xi64>, %1: tensor<3x2xf32>, %2: tensor<i64>, %3: tensor<1xi64>) -> (tensor<2x2xf32>, tensor<i64>, tensor<8xf32>, tensor<i64>, tensor<3xi64>) {
  %4 = "stablehlo.reshape"(%3) : (tensor<1xi64>) -> (tensor<i64>)
  %5 = stablehlo.constant dense<"0x0100000000000000"> : tensor<i64>
  %6 = "stablehlo.add"(%2, %5) : (tensor<i64>, tensor<i64>) -> (tensor<i64>)
  %7 = stablehlo.constant dense<"0x0300000000000000"> : tensor<i64>
  %8 = stablehlo.constant dense<"0x0000000000000000"> : tensor<i64>
  %9 = "stablehlo.broadcast_in_dim"(%7) {broadcast_dimensions = array<i64>} : (tensor<i64>) -> (tensor<2xi64>)
  %10 = "stablehlo.compare"(%0, %9) {comparison_direction = #stablehlo<comparison_direction LT>} : (tensor<2xi64>, tensor<2xi64>) -> (tensor<2xi1>)
  %11 = "stablehlo.broadcast_in_dim"(%8) {broadcast_dimensions = array<i64>} : (tensor<i64>) -> (tensor<2xi64>)
  %12 = "stablehlo.compare"(%0, %11) {comparison_direction = #stablehlo<comparison_direction GE>} : (tensor<2xi64>, tensor<2xi64>) -> (tensor<2xi1>)
  %13 = "stablehlo.and"(%12, %10) : (tensor<2xi1>, tensor<2xi1>) -> (tensor<2xi1>)
  %14 = "stablehlo.not"(%13) : (tensor<2xi1>) -> (tensor<2xi1>)
  %15 = stablehlo.constant dense<false> : tensor<i1>
  %16 = "stablehlo.reduce"(%14, %15) ({
  ^bb0(%17: tensor<i1>, %18: tensor<i1>):
  %19 = "stablehlo.or"(%17, %18) : (tensor<i1>, tensor<i1>) -> (tensor<i1>)
  "stablehlo.return"(%19) : (tensor<i1>) -> ()
  }) {dimensions = array<i64: 0>} : (tensor<2xi1>, tensor<i1>) -> (tensor<i1>)
  %20 = stablehlo.constant dense<"0x0000000000000080"> : tensor<i64>
  %21 = "stablehlo.broadcast_in_dim"(%20) {broadcast_dimensions = array<i64>} : (tensor<i64>) -> (tensor<2xi64>)
  %22 = "stablehlo.select"(%13, %21, %0) : (tensor<2xi1>, tensor<2xi64>, tensor<2xi64>) -> (tensor<2xi64>)
  %23 = stablehlo.constant dense<"0x0000000000000080"> : tensor<i64>
  %24 = "stablehlo.reduce"(%22, %23) ({
  ^bb0(%25: tensor<i64>, %26: tensor<i64>):
  %27 = "stablehlo.maximum"(%25, %26) : (tensor<i64>, tensor<i64>) -> (tensor<i64>)
  "stablehlo.return"(%27) : (tensor<i64>) -> ()
  }) {dimensions = array<i64: 0>} : (tensor<2xi64>, tensor<i64>) -> (tensor<i64>)
  %28 = "stablehlo.reshape"(%0) : (tensor<2xi64>) -> (tensor<2x1xi64>)
  %29 = "stablehlo.gather"(%1, %28) {dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 2>} : (tensor<3x2xf32>, tensor<2x1xi64>) -> (tensor<2x2xf32>)
  %30 = stablehlo.constant dense<"0x00000040"> : tensor<f32>
  %31 = "stablehlo.broadcast_in_dim"(%30) {broadcast_dimensions = array<i64>} : (tensor<f32>) -> (tensor<2x2xf32>)
  %32 = "stablehlo.multiply"(%29, %31) : (tensor<2x2xf32>, tensor<2x2xf32>) -> (tensor<2x2xf32>)
  %33 = "stablehlo.bitcast_convert"(%4) : (tensor<i64>) -> (tensor<ui64>)
  %34 = "stablehlo.iota"() {iota_dimension = 0 : i64} : () -> (tensor<8xui64>)
  %35 = stablehlo.constant dense<"0xFFFFFFFF00000000"> : tensor<ui64>
  %36 = "stablehlo.broadcast_in_dim"(%35) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %37 = "stablehlo.and"(%34, %36) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %38 = "stablehlo.broadcast_in_dim"(%33) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %39 = "stablehlo.xor"(%34, %38) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %40 = stablehlo.constant dense<"0x2000000000000000"> : tensor<ui64>
  %41 = "stablehlo.broadcast_in_dim"(%40) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %42 = "stablehlo.shift_right_logical"(%39, %41) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %43 = stablehlo.constant dense<"0x93D156D200000000"> : tensor<ui64>
  %44 = "stablehlo.broadcast_in_dim"(%43) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %45 = "stablehlo.multiply"(%37, %44) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %46 = stablehlo.constant dense<"0x0000000000000000"> : tensor<ui64>
  %47 = "stablehlo.add"(%33, %46) : (tensor<ui64>, tensor<ui64>) -> (tensor<ui64>)
  %48 = stablehlo.constant dense<"0x2000000000000000"> : tensor<ui64>
  %49 = "stablehlo.broadcast_in_dim"(%48) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %50 = "stablehlo.shift_right_logical"(%45, %49) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %51 = "stablehlo.broadcast_in_dim"(%47) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %52 = "stablehlo.xor"(%50, %51) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %53 = "stablehlo.xor"(%52, %42) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %54 = stablehlo.constant dense<"0xFFFFFFFF00000000"> : tensor<ui64>
  %55 = "stablehlo.broadcast_in_dim"(%54) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %56 = "stablehlo.and"(%53, %55) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %57 = stablehlo.constant dense<"0x93D156D200000000"> : tensor<ui64>
  %58 = "stablehlo.broadcast_in_dim"(%57) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %59 = "stablehlo.multiply"(%56, %58) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %60 = stablehlo.constant dense<"0xB979379E00000000"> : tensor<ui64>
  %61 = "stablehlo.add"(%33, %60) : (tensor<ui64>, tensor<ui64>) -> (tensor<ui64>)
  %62 = stablehlo.constant dense<"0x2000000000000000"> : tensor<ui64>
  %63 = "stablehlo.broadcast_in_dim"(%62) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %64 = "stablehlo.shift_right_logical"(%59, %63) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %65 = "stablehlo.broadcast_in_dim"(%61) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %66 = "stablehlo.xor"(%64, %65) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %67 = "stablehlo.xor"(%66, %45) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %68 = stablehlo.constant dense<"0xFFFFFFFF00000000"> : tensor<ui64>
  %69 = "stablehlo.broadcast_in_dim"(%68) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %70 = "stablehlo.and"(%67, %69) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %71 = stablehlo.constant dense<"0x93D156D200000000"> : tensor<ui64>
  %72 = "stablehlo.broadcast_in_dim"(%71) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %73 = "stablehlo.multiply"(%70, %72) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %74 = stablehlo.constant dense<"0x72F36E3C00000000"> : tensor<ui64>
  %75 = "stablehlo.add"(%33, %74) : (tensor<ui64>, tensor<ui64>) -> (tensor<ui64>)
  %76 = stablehlo.constant dense<"0x2000000000000000"> : tensor<ui64>
  %77 = "stablehlo.broadcast_in_dim"(%76) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %78 = "stablehlo.shift_right_logical"(%73, %77) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %79 = "stablehlo.broadcast_in_dim"(%75) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %80 = "stablehlo.xor"(%78, %79) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %81 = "stablehlo.xor"(%80, %59) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %82 = stablehlo.constant dense<"0xFFFFFFFF00000000"> : tensor<ui64>
  %83 = "stablehlo.broadcast_in_dim"(%82) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %84 = "stablehlo.and"(%81, %83) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %85 = stablehlo.constant dense<"0x93D156D200000000"> : tensor<ui64>
  %86 = "stablehlo.broadcast_in_dim"(%85) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %87 = "stablehlo.multiply"(%84, %86) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %88 = stablehlo.constant dense<"0x2B6DA6DA00000000"> : tensor<ui64>
  %89 = "stablehlo.add"(%33, %88) : (tensor<ui64>, tensor<ui64>) -> (tensor<ui64>)
  %90 = stablehlo.constant dense<"0x2000000000000000"> : tensor<ui64>
  %91 = "stablehlo.broadcast_in_dim"(%90) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %92 = "stablehlo.shift_right_logical"(%87, %91) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %93 = "stablehlo.broadcast_in_dim"(%89) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %94 = "stablehlo.xor"(%92, %93) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %95 = "stablehlo.xor"(%94, %73) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %96 = stablehlo.constant dense<"0xFFFFFFFF00000000"> : tensor<ui64>
  %97 = "stablehlo.broadcast_in_dim"(%96) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %98 = "stablehlo.and"(%95, %97) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %99 = stablehlo.constant dense<"0x93D156D200000000"> : tensor<ui64>
  %100 = "stablehlo.broadcast_in_dim"(%99) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %101 = "stablehlo.multiply"(%98, %100) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %102 = stablehlo.constant dense<"0xE4E6DD7800000000"> : tensor<ui64>
  %103 = "stablehlo.add"(%33, %102) : (tensor<ui64>, tensor<ui64>) -> (tensor<ui64>)
  %104 = stablehlo.constant dense<"0x2000000000000000"> : tensor<ui64>
  %105 = "stablehlo.broadcast_in_dim"(%104) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %106 = "stablehlo.shift_right_logical"(%101, %105) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %107 = "stablehlo.broadcast_in_dim"(%103) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %108 = "stablehlo.xor"(%106, %107) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %109 = "stablehlo.xor"(%108, %87) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %110 = stablehlo.constant dense<"0xFFFFFFFF00000000"> : tensor<ui64>
  %111 = "stablehlo.broadcast_in_dim"(%110) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %112 = "stablehlo.and"(%109, %111) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %113 = stablehlo.constant dense<"0x93D156D200000000"> : tensor<ui64>
  %114 = "stablehlo.broadcast_in_dim"(%113) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %115 = "stablehlo.multiply"(%112, %114) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %116 = stablehlo.constant dense<"0x9D60151700000000"> : tensor<ui64>
  %117 = "stablehlo.add"(%33, %116) : (tensor<ui64>, tensor<ui64>) -> (tensor<ui64>)
  %118 = stablehlo.constant dense<"0x2000000000000000"> : tensor<ui64>
  %119 = "stablehlo.broadcast_in_dim"(%118) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %120 = "stablehlo.shift_right_logical"(%115, %119) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %121 = "stablehlo.broadcast_in_dim"(%117) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %122 = "stablehlo.xor"(%120, %121) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %123 = "stablehlo.xor"(%122, %101) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %124 = stablehlo.constant dense<"0xFFFFFFFF00000000"> : tensor<ui64>
  %125 = "stablehlo.broadcast_in_dim"(%124) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %126 = "stablehlo.and"(%123, %125) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %127 = stablehlo.constant dense<"0x93D156D200000000"> : tensor<ui64>
  %128 = "stablehlo.broadcast_in_dim"(%127) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %129 = "stablehlo.multiply"(%126, %128) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %130 = stablehlo.constant dense<"0x56DA4CB500000000"> : tensor<ui64>
  %131 = "stablehlo.add"(%33, %130) : (tensor<ui64>, tensor<ui64>) -> (tensor<ui64>)
  %132 = stablehlo.constant dense<"0x2000000000000000"> : tensor<ui64>
  %133 = "stablehlo.broadcast_in_dim"(%132) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %134 = "stablehlo.shift_right_logical"(%129, %133) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %135 = "stablehlo.broadcast_in_dim"(%131) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %136 = "stablehlo.xor"(%134, %135) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %137 = "stablehlo.xor"(%136, %115) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %138 = stablehlo.constant dense<"0xFFFFFFFF00000000"> : tensor<ui64>
  %139 = "stablehlo.broadcast_in_dim"(%138) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %140 = "stablehlo.and"(%137, %139) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %141 = stablehlo.constant dense<"0x93D156D200000000"> : tensor<ui64>
  %142 = "stablehlo.broadcast_in_dim"(%141) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %143 = "stablehlo.multiply"(%140, %142) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %144 = stablehlo.constant dense<"0x0F54845300000000"> : tensor<ui64>
  %145 = "stablehlo.add"(%33, %144) : (tensor<ui64>, tensor<ui64>) -> (tensor<ui64>)
  %146 = stablehlo.constant dense<"0x2000000000000000"> : tensor<ui64>
  %147 = "stablehlo.broadcast_in_dim"(%146) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %148 = "stablehlo.shift_right_logical"(%143, %147) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %149 = "stablehlo.broadcast_in_dim"(%145) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %150 = "stablehlo.xor"(%148, %149) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %151 = "stablehlo.xor"(%150, %129) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %152 = stablehlo.constant dense<"0xFFFFFFFF00000000"> : tensor<ui64>
  %153 = "stablehlo.broadcast_in_dim"(%152) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %154 = "stablehlo.and"(%151, %153) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %155 = stablehlo.constant dense<"0x93D156D200000000"> : tensor<ui64>
  %156 = "stablehlo.broadcast_in_dim"(%155) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %157 = "stablehlo.multiply"(%154, %156) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %158 = stablehlo.constant dense<"0xC8CDBBF100000000"> : tensor<ui64>
  %159 = "stablehlo.add"(%33, %158) : (tensor<ui64>, tensor<ui64>) -> (tensor<ui64>)
  %160 = stablehlo.constant dense<"0x2000000000000000"> : tensor<ui64>
  %161 = "stablehlo.broadcast_in_dim"(%160) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %162 = "stablehlo.shift_right_logical"(%157, %161) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %163 = "stablehlo.broadcast_in_dim"(%159) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %164 = "stablehlo.xor"(%162, %163) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %165 = "stablehlo.xor"(%164, %143) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %166 = stablehlo.constant dense<"0xFFFFFFFF00000000"> : tensor<ui64>
  %167 = "stablehlo.broadcast_in_dim"(%166) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %168 = "stablehlo.and"(%165, %167) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %169 = stablehlo.constant dense<"0x93D156D200000000"> : tensor<ui64>
  %170 = "stablehlo.broadcast_in_dim"(%169) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %171 = "stablehlo.multiply"(%168, %170) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %172 = stablehlo.constant dense<"0x8147F38F00000000"> : tensor<ui64>
  %173 = "stablehlo.add"(%33, %172) : (tensor<ui64>, tensor<ui64>) -> (tensor<ui64>)
  %174 = stablehlo.constant dense<"0x2000000000000000"> : tensor<ui64>
  %175 = "stablehlo.broadcast_in_dim"(%174) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %176 = "stablehlo.shift_right_logical"(%171, %175) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %177 = "stablehlo.broadcast_in_dim"(%173) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %178 = "stablehlo.xor"(%176, %177) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %179 = "stablehlo.xor"(%178, %157) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %180 = stablehlo.constant dense<"0xFFFFFFFF00000000"> : tensor<ui64>
  %181 = "stablehlo.broadcast_in_dim"(%180) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %182 = "stablehlo.and"(%179, %181) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %183 = stablehlo.constant dense<"0xFFFFFFFF00000000"> : tensor<ui64>
  %184 = "stablehlo.broadcast_in_dim"(%183) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %185 = "stablehlo.and"(%171, %184) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %186 = stablehlo.constant dense<"0x2000000000000000"> : tensor<ui64>
  %187 = "stablehlo.broadcast_in_dim"(%186) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %188 = "stablehlo.shift_left"(%182, %187) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %189 = "stablehlo.or"(%188, %185) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %190 = stablehlo.constant dense<"0x2800000000000000"> : tensor<ui64>
  %191 = "stablehlo.broadcast_in_dim"(%190) {broadcast_dimensions = array<i64>} : (tensor<ui64>) -> (tensor<8xui64>)
  %192 = "stablehlo.shift_right_logical"(%189, %191) : (tensor<8xui64>, tensor<8xui64>) -> (tensor<8xui64>)
  %193 = "stablehlo.convert"(%192) : (tensor<8xui64>) -> (tensor<8xi32>)
  %194 = "stablehlo.convert"(%193) : (tensor<8xi32>) -> (tensor<8xf32>)
  %195 = stablehlo.constant dense<"0x00008033"> : tensor<f32>
  %196 = "stablehlo.broadcast_in_dim"(%195) {broadcast_dimensions = array<i64>} : (tensor<f32>) -> (tensor<8xf32>)
  %197 = "stablehlo.multiply"(%194, %196) : (tensor<8xf32>, tensor<8xf32>) -> (tensor<8xf32>)
  %198 = "stablehlo.convert"(%16) : (tensor<i1>) -> (tensor<i64>)
  %199 = "stablehlo.reshape"(%198) : (tensor<i64>) -> (tensor<1xi64>)
  %200 = "stablehlo.reshape"(%24) : (tensor<i64>) -> (tensor<1xi64>)
  %201 = "stablehlo.reshape"(%7) : (tensor<i64>) -> (tensor<1xi64>)
  %202 = "stablehlo.concatenate"(%199, %200, %201) {dimension = 0 : i64} : (tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> (tensor<3xi64>)
  "func.return"(%32, %6, %197, %6, %202) : (tensor<2x2xf32>, tensor<i64>, tensor<8xf32>, tensor<i64>, tensor<3xi64>) -> ()
}
}
