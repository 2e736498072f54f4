"""The public names of PyTorch/XLA 2.9, and a few older ones, by module below `torch_xla`."""

NAMES = {
    "": """
        compile device device_count devices launch manual_seed real_devices save_as_stablehlo
        save_torch_model_as_stablehlo set_custom_compile_options step sync""",
    "amp": "autocast GradScaler",
    "amp.autocast_mode": "autocast",
    "amp.syncfree": "Adam AdamW SGD",
    "amp.syncfree.adam": "Adam",
    "amp.syncfree.adamw": "AdamW",
    "amp.syncfree.sgd": "SGD",
    "backends": "get_mat_mul_precision set_mat_mul_precision",
    "core.dynamo_bridge": "extract_compiled_graph",
    "core.functions": """
        all_gather all_reduce AllGather AllReduce AllReduceSumLayer distributed_mm SyncBatchNorm""",
    "core.xla_builder": """
        call_jax CompiledCallableWithCache computation_from_module_proto create_builder
        create_computation create_placeholder_tensor FlattenedInputFunc get_computation_hlo
        JaxCallable JaxFlattenedInputFunc mkleaf mkop mkparam mkshape Op Shape tensor_shape Type
        xla_computation_as_func XlaCallable""",
    "core.xla_env_vars": """
        ACCELERATOR_TYPE CLOUD_TPU_TASK_ID CPU_NUM_DEVICES LOCAL_RANK LOCAL_WORLD_SIZE
        PJRT_CPU_ASYNC_CLIENT PJRT_DEVICE PJRT_DIST_SERVICE_ADDR PJRT_DYNAMIC_PLUGINS
        PJRT_LOCAL_PROCESS_COUNT PJRT_LOCAL_PROCESS_RANK PJRT_SELECT_DEFAULT_DEVICE RANK
        TPU_ACCELERATOR_TYPE TPU_CHIPS_PER_HOST_BOUNDS TPU_CHIPS_PER_PROCESS_BOUNDS TPU_HOST_BOUNDS
        TPU_MESH_CTLER_ADDR TPU_MESH_CTLER_PORT TPU_NUM_DEVICES TPU_PROCESS_ADDRESSES
        TPU_PROCESS_BOUNDS TPU_PROCESS_PORT TPU_SKIP_MDS_QUERY TPU_VISIBLE_CHIPS
        TPU_WORKER_HOSTNAMES TPU_WORKER_ID TPUVM_MODE WORKER_ID WORLD_SIZE""",
    "core.xla_model": """
        add_step_closure all_gather all_gather_bucketized all_reduce all_reduce_bucketized_gradients
        all_to_all broadcast_master_param check_view_sharing CoalescingBuckets collective_broadcast
        collective_permute DeviceContext do_on_ordinals fork_rng get_local_ordinal get_memory_info
        get_ordinal get_rng_state get_stablehlo get_stablehlo_bytecode get_xla_supported_devices
        is_master_ordinal is_xla_tensor mark_step master_print MemoryInfo mesh_reduce
        optimization_barrier_ optimizer_step RateTracker recv REDUCE_AND reduce_gradients REDUCE_MAX
        REDUCE_MIN REDUCE_MUL REDUCE_OR reduce_scatter reduce_scatter_bucketized REDUCE_SUM
        rendezvous save send send_cpu_data_to_device set_replication set_rng_state ToXlaTensorArena
        unlazy wait_device_ops xla_device xla_device_hw xla_device_kind xla_real_devices
        xla_rendezvous xla_replication_devices xrt_world_size""",
    "core.xla_op_registry": "Op register",
    "debug.frame_parser_util": "create_report parse_frame_content parse_frames process_frames",
    "debug.graph_saver": "save_tensors_graph",
    "debug.metrics": """
        clear_all clear_counters clear_metrics counter_names counter_value executed_fallback_ops
        metric_data metric_names metrics_report short_metrics_report""",
    "debug.metrics_compare_utils": """
        compare_metrics get_data_points_from_metrics_reports parse_metrics_report""",
    "debug.metrics_saver": "save_metrics",
    "debug.model_comparator": "compare compare_tensors configure save tensor_file_compare",
    "debug.profiler": """
        get_tracer_marked_step set_tracer_marked_step start_server start_trace StepTrace stop_trace
        trace Trace trace_detached trace_me""",
    "distributed.data_parallel": "Context DataParallel ThreadResult",
    "distributed.fsdp": """
        checkpoint_module consolidate_sharded_model_checkpoints consolidate_sharded_state_dicts
        XlaFullyShardedDataParallel""",
    "distributed.fsdp.consolidate_sharded_ckpts": "main",
    "distributed.fsdp.state_dict_utils": """
        consolidate_sharded_model_checkpoints consolidate_sharded_state_dicts""",
    "distributed.fsdp.utils": """
        apply_xla_patch_to_nn_linear BucketizedReduceScatter checkpoint_module dummy_all_gather
        dummy_all_reduce DummyReduceScatter XLAPatchedLinear""",
    "distributed.fsdp.wrap": """
        always_wrap_policy lambda_auto_wrap_policy recursive_wrap size_based_auto_wrap_policy
        transformer_auto_wrap_policy""",
    "distributed.fsdp.xla_flatten_params_wrapper": """
        FlatParameter replace_by_prefix_ XlaFlattenParamsWrapper""",
    "distributed.fsdp.xla_fully_sharded_data_parallel": """
        apply_to_tensors collect_tensors TrainingState XlaFullyShardedDataParallel""",
    "distributed.parallel_loader": "MpDeviceLoader ParallelLoader PerDeviceLoader PerDeviceQueue",
    "distributed.spmd": """
        annotate_custom_sharding apply_backward_optimization_barrier auto_policy clear_sharding
        disable_manual_sharding enable_manual_sharding get_1d_mesh get_global_mesh HybridMesh
        mark_sharding mark_sharding_with_gradients Mesh set_global_mesh shard_as ShardingSpec
        ShardingType wrap_if_sharded xla_distribute_module xla_distribute_tensor
        xla_patched_nn_linear_forward XLAPatchedLinear XLAShard XLAShardedTensor""",
    "distributed.spmd.api": """
        auto_policy convert_to_xla_mesh convert_to_xla_partition_spec with_xla xla_distribute_module
        xla_distribute_tensor""",
    "distributed.spmd.debugging": "visualize_sharding visualize_tensor_sharding",
    "distributed.spmd.xla_sharded_tensor": "no_dispatch XLAShard XLAShardedTensor",
    "distributed.spmd.xla_sharding": """
        annotate_custom_sharding aot_mark_sharding_fake apply_backward_optimization_barrier
        apply_xla_patch_to_nn_linear clear_sharding disable_manual_sharding EinsumLinear
        enable_manual_sharding get_1d_mesh get_global_mesh HybridMesh mark_sharding
        mark_sharding_with_gradients MarkShardingFunction Mesh PartitionSpec set_global_mesh
        shard_as ShardingSpec ShardingType unwrap_sharded_tensor wrap_as_sharded_tensor
        wrap_if_sharded xla_patched_nn_linear_forward XLAPatchedLinear""",
    "distributed.xla_backend": "new_xla_process_group ProcessGroupXla",
    "distributed.xla_multiprocessing": """
        create_optimized_replica_groups MpModelWrapper MpSerialExecutor spawn""",
    "distributed.zero_redundancy_optimizer": "ZeroRedundancyOptimizer",
    "experimental": "eager_mode eager_mode_context is_eager_mode",
    "experimental.assume_pure": """
        assume_pure assume_pure_torch j2t_autograd make_fake_inputs prepare_computation_inputs
        PureModule""",
    "experimental.callback": "on_ready_callback on_ready_event",
    "experimental.custom_kernel": """
        convert_torch_dtype_to_jax fa_custom_backward fa_custom_backward_fake fa_custom_forward
        fa_custom_forward_fake flash_attention flash_attention_non_xla flash_attention_xla
        FlashAttention generate_ctx_need_grad gmm GMM gmm_backward gmm_non_xla gmm_xla
        make_kernel_from_pallas multi_queries_paged_attention multi_queries_paged_attention_non_xla
        multi_queries_paged_attention_xla non_xla_attetion non_xla_ragged_paged_attention
        paged_attention paged_attention_non_xla paged_attention_xla quantized_matmul_int8
        quantized_matmul_int8_non_xla quantized_matmul_int8_xla ragged_paged_attention
        ragged_paged_attention_non_xla ragged_paged_attention_xla repeat_with_fixed_output_size
        safe_empty_like tgmm to_jax_shape_dtype_struct trace_pallas""",
    "experimental.deprecation": "deprecated mark_deprecated register_deprecated",
    "experimental.distributed_checkpoint": """
        CheckpointManager prime_optimizer SPMDLoadPlanner SPMDSavePlanner""",
    "experimental.distributed_checkpoint.manager": "CheckpointManager",
    "experimental.distributed_checkpoint.planners": "SPMDLoadPlanner SPMDSavePlanner",
    "experimental.distributed_checkpoint.util": "prime_optimizer",
    "experimental.dynamo_mark_sharding": "",
    "experimental.dynamo_set_buffer_donor": "",
    "experimental.eager": "eager_mode eager_mode_context is_eager_mode",
    "experimental.fori_loop": "fori_loop while_loop",
    "experimental.gradient_accumulation": """
        gradient_accumulation GradientAccumulationContext XlaBuildHelper""",
    "experimental.gru": "GRU",
    "experimental.mark_pattern_utils": "StableHLOCompositeBuilder",
    "experimental.pallas_kernels": "",
    "experimental.pallas_kernels.multi_queries_paged_attention_kernel": """
        MultiPageAsyncCopyDescriptor paged_attention paged_flash_attention_kernel""",
    "experimental.pallas_kernels.quantized_matmul_kernel": """
        get_tpu_version get_tuned_block_sizes matmul_kernel quantized_matmul_int8 unfold_args""",
    "experimental.pallas_kernels.ragged_paged_attention_kernel": """
        check_kernel_input make_sequence_metadata MultiPageAsyncCopyDescriptor
        paged_flash_attention_kernel ragged_paged_attention""",
    "experimental.pallas_kernels.ragged_paged_attention_v2": """
        cdiv dynamic_validate_inputs get_device_name get_dtype_packing get_min_heads_per_blk
        get_min_page_size get_tpu_version get_tuned_block_sizes MultiPageAsyncCopyDescriptor
        next_power_of_2 ragged_paged_attention ragged_paged_attention_kernel
        ref_ragged_paged_attention simplify_key static_validate_inputs""",
    "experimental.pjrt_backend": "",
    "experimental.plugins": """
        default DevicePlugin register_installed_plugins register_plugin use_dynamic_plugins
        using_dynamic_plugins""",
    "experimental.pytreeify": "pytreeify",
    "experimental.quantized": """
        xla_dequantize_per_tensor xla_quantize_per_channel xla_quantize_per_tensor""",
    "experimental.scan": """
        Builder dynamic_slice dynamic_update_slice Scan scan tree_flatten_none
        value_and_grad_partitioned""",
    "experimental.scan_layers": "scan_layers",
    "experimental.splash_attention": """
        sa_custom_backward sa_custom_backward_fake sa_custom_forward sa_custom_forward_fake
        splash_attention splash_attention_jax_wrapper SplashAttention SplashAttentionConfig
        tpu_splash_attention_jax_call_wrapper""",
    "experimental.spmd_fully_sharded_data_parallel": "SpmdFullyShardedDataParallel",
    "experimental.stablehlo_custom_call": """
        extract_custom_call_outputs_shape_dtype place_to_device place_to_host stablehlo_custom_call
        to_device_backward to_host_backward""",
    "experimental.unbounded_dynamism_export": """
        call_function decompose_dynamic_native_group_norm decompose_dynamic_native_layer_norm
        decompose_dynamic_shape_select decompose_split_with_sizes dynamic_unsqueeze_to_view
        exported_program_has_symbolic_input_shape flatten_embedding_indices_tensor
        native_group_norm_impl native_group_norm_pattern native_layer_norm_impl
        native_layer_norm_pattern process_exported_program_with_symbolic_input remove_no_op_slice
        replace_dynamic_expand_with_xla_op replace_dynamic_view_with_xla_op
        wrap_func_as_nn_module""",
    "experimental.xla_dynamic_reshape_ops": """
        dynamic_expand dynamic_expand_meta dynamic_expand_xla dynamic_view dynamic_view_meta
        dynamic_view_xla""",
    "experimental.xla_marker": """
        BoundaryMetadata BoundaryMetadataSerializer deserialize_composite_attr mark_tensor
        mark_tensor_meta mark_tensor_xla serialize_composite_attr""",
    "experimental.xla_mlir_debuginfo": """
        write_mlir_debuginfo write_mlir_debuginfo_meta write_mlir_debuginfo_tensor""",
    "experimental.xla_quantized_matmul": "quantized_matmul quantized_matmul_xla XlaQuantizedLinear",
    "runtime": """
        addressable_device_count addressable_runtime_device_count device_type get_master_ip
        get_num_cached_compilation_graph global_device_count global_ordinal
        global_runtime_device_attributes global_runtime_device_count host_index initialize_cache
        is_bf16_supported is_spmd local_device_count local_ordinal local_process_count process_count
        process_index runtime_device_attributes set_device_type use_spmd world_size""",
    "stablehlo": """
        exported_program_to_stablehlo InputLocation save_as_stablehlo save_torch_model_as_stablehlo
        stablehlo_obj_hook StableHLOExportOptions StableHLOFunc StableHLOFunctionMeta
        StableHLOGraphModule StableHLOJSONSerializer StableHLOModelBundle VariableSignature
        VariableType XLAExportInterpreter""",
    "test.test_utils": """
        close_summary_writer get_summary_writer mp_test now print_test_update print_training_update
        write_to_summary""",
    "tf_saved_model_integration": """
        main make_tf_function save_stablehlo_graph_as_tf save_torch_module_as_tf_saved_model""",
    "torch_xla": """
        compile device device_count devices launch manual_seed real_devices
        set_custom_compile_options step sync""",
    "utils.buffer_donor_context": "alias_with_buffer_donor_config",
    "utils.checkpoint": """
        checkpoint CheckpointFunction CheckpointStatus get_device_states set_device_states""",
    "utils.checkpoint_tagger": "CheckpointTagger",
    "utils.closures": "AsyncClosureHandler ClosureHandler",
    "utils.dlpack": "from_dlpack to_dlpack",
    "utils.keyd_queue": "KeydQueue Queue QueueBase",
    "utils.serialization": "load save TensorReference",
    "utils.stablehlo_test_utils": """
        compare_exported_program_and_saved_model_result has_tf_package load_save_model_and_inference
        wrap_func_as_nn_module""",
    "utils.utils": """
        as_list check_env_flag Cleaner DataWrapper eprint flatten_nested_tuple FnDataGenerator
        for_each_instance for_each_instance_rewrite get_free_tcp_ports get_print_fn getenv_as
        LazyProperty list_copy_append null_print parallel_work SampleGenerator shape timed
        TimedScope TmpFolder""",
}
