#include "pjrt/client.h"

#include <numeric>

#include <algorithm>
#include <list>
#include <ranges>
#include "pjrt/compile_options.h"
#include "pjrt/exit.h"
#include "pjrt/key_values.h"
#include "pjrt/plugin.h"
#include "pjrt/subnormals.h"

namespace lazuli::pjrt {
namespace {

PJRT_Buffer_Type buffer_type(DType dtype) {
  static constexpr std::array types{
      PJRT_Buffer_Type_PRED, PJRT_Buffer_Type_U8,  PJRT_Buffer_Type_U16,  PJRT_Buffer_Type_U32,
      PJRT_Buffer_Type_U64,  PJRT_Buffer_Type_S8,  PJRT_Buffer_Type_S16,  PJRT_Buffer_Type_S32,
      PJRT_Buffer_Type_S64,  PJRT_Buffer_Type_F16, PJRT_Buffer_Type_BF16, PJRT_Buffer_Type_F32,
      PJRT_Buffer_Type_F64,  PJRT_Buffer_Type_C64, PJRT_Buffer_Type_C128};
  return types[static_cast<size_t>(dtype)];
}

std::pair<BufferPtr, PJRT_Event*> transfer(const Plugin& plugin, PJRT_Client* client,
                                           PJRT_Device* device, const HostArray& array,
                                           PJRT_HostBufferSemantics semantics) {
  const auto made = PJRT_CALL(plugin, PJRT_Client_BufferFromHostBuffer, .client = client,
                              .data = array.data, .type = buffer_type(array.dtype),
                              .dims = array.sizes.data(), .num_dims = array.sizes.size(),
                              .host_buffer_semantics = semantics, .device = device);
  return {std::make_shared<Buffer>(plugin, made.buffer), made.done_with_host_buffer};
}

/// Waits for the event that `start` makes. A program that has failed before it began tells so
/// first, and only then gives back what was donated to it. Until then the plugin refuses the buffer
/// as donated, but a request for an external reference waits.
template <class Start>
void await_once_returned(const Plugin& plugin, PJRT_Buffer* buffer, Start start) {
  try {
    return await(plugin, start());
  } catch (const Error&) {
    release([&] {
      PJRT_CALL(plugin, PJRT_Buffer_IncreaseExternalReferenceCount, .buffer = buffer);
      PJRT_CALL(plugin, PJRT_Buffer_DecreaseExternalReferenceCount, .buffer = buffer);
    });
  }
  await(plugin, start());
}

auto unloaded(const Plugin& plugin, PJRT_LoadedExecutable* loaded) {
  const auto destroy = [&plugin](PJRT_Executable* raw) {
    release([&] { PJRT_CALL(plugin, PJRT_Executable_Destroy, .executable = raw); });
  };
  return std::unique_ptr<PJRT_Executable, decltype(destroy)>(
      PJRT_CALL(plugin, PJRT_LoadedExecutable_GetExecutable, .loaded_executable = loaded)
          .executable,
      destroy);
}

}  // namespace

Buffer::~Buffer() {
  release([&] { PJRT_CALL(plugin_, PJRT_Buffer_Destroy, .buffer = raw_); });
}

void Buffer::download(void* destination, size_t bytes) const {
  if (bytes == 0) return;
  // Without a layout, an accelerator would hand over its own order of dimensions.
  std::vector<int64_t> minor_to_major(
      PJRT_CALL(plugin_, PJRT_Buffer_Dimensions, .buffer = raw_).num_dims);
  std::iota(minor_to_major.rbegin(), minor_to_major.rend(), 0);
  PJRT_Buffer_MemoryLayout layout{
      .struct_size = PJRT_Buffer_MemoryLayout_STRUCT_SIZE,
      .tiled = {.struct_size = PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE,
                .minor_to_major = minor_to_major.data(),
                .minor_to_major_size = minor_to_major.size()},
      .type = PJRT_Buffer_MemoryLayout_Type_Tiled};
  await_once_returned(plugin_, raw_, [&] {
    return PJRT_CALL(plugin_, PJRT_Buffer_ToHostBuffer, .src = raw_, .host_layout = &layout,
                     .dst = destination, .dst_size = bytes)
        .event;
  });
}

void* Buffer::address() const {
  await_once_returned(plugin_, raw_, [&] {
    return PJRT_CALL(plugin_, PJRT_Buffer_ReadyEvent, .buffer = raw_).event;
  });
  // No external reference is kept: it would rule out donation, and the CPU plugin moves nothing.
  return PJRT_CALL(plugin_, PJRT_Buffer_OpaqueDeviceMemoryDataPointer, .buffer = raw_)
      .device_memory_ptr;
}

Executable::Executable(const Plugin& plugin, PJRT_LoadedExecutable* raw)
    : plugin_(plugin),
      raw_(raw),
      scratch_bytes_(scratch_bytes_of(plugin, unloaded(plugin, raw).get())) {}

Executable::~Executable() {
  release([&] { PJRT_CALL(plugin_, PJRT_LoadedExecutable_Destroy, .executable = raw_); });
}

std::vector<BufferPtr> Executable::launch(std::span<PJRT_Device* const> devices,
                                          std::span<PJRT_Buffer* const> arguments,
                                          std::span<const int64_t> kept, size_t result_count,
                                          std::function<void(std::exception_ptr)> done) const {
  Padded<PJRT_ExecuteOptions> options(
      {.non_donatable_input_indices = kept.data(), .num_non_donatable_input_indices = kept.size()});
  const size_t count = devices.size();
  const size_t argument_count = arguments.size() / count;
  std::vector<PJRT_Buffer*> raw_results(count * result_count);
  std::vector<PJRT_Buffer* const*> argument_lists(count);
  std::vector<PJRT_Buffer**> result_lists(count);
  for (size_t i = 0; i < count; ++i) {
    argument_lists[i] = arguments.data() + i * argument_count;
    result_lists[i] = raw_results.data() + i * result_count;
  }
  std::vector<PJRT_Event*> finished(count);
  auto busy = std::make_shared<Busy>();
  PJRT_CALL(plugin_, PJRT_LoadedExecutable_Execute, .executable = raw_, .options = &options.args,
            .argument_lists = argument_lists.data(), .num_devices = count,
            .num_args = argument_count, .output_lists = result_lists.data(),
            .device_complete_events = finished.data(),
            .execute_device = count == 1 ? devices[0] : nullptr);
  std::vector<BufferPtr> results;
  results.reserve(raw_results.size());
  for (PJRT_Buffer* raw : raw_results) results.push_back(std::make_shared<Buffer>(plugin_, raw));
  on_all_ready(plugin_, finished,
               [busy = std::move(busy), done = std::move(done)](std::exception_ptr error) mutable {
                 busy.reset();
                 done(std::move(error));
               });
  return results;
}

std::string Executable::compiled_module() const {
  const auto plain = unloaded(plugin_, raw_);
  Padded<PJRT_Program> program({});
  std::string code;
  for (int call = 0; call < 2; ++call) {  // the first asks for the size
    PJRT_CALL(plugin_, PJRT_Executable_OptimizedProgram, .executable = plain.get(),
              .program = &program.args);
    code.resize(program.args.code_size);
    program.args.code = code.data();
  }
  const std::string_view format(program.args.format, program.args.format_size);
  if (format != "hlo_with_config")
    throw Error(
        text("The PJRT plugin gives compiled programs as ", format, ", so SPMD cannot work."));
  return code;
}

std::string Executable::serialize() const {
  const auto plain = unloaded(plugin_, raw_);
  const auto made = PJRT_CALL(plugin_, PJRT_Executable_Serialize, .executable = plain.get());
  const std::unique_ptr<PJRT_SerializedExecutable, void (*)(PJRT_SerializedExecutable*)> backing(
      made.serialized_executable, made.serialized_executable_deleter);
  return {made.serialized_bytes, made.serialized_bytes_size};
}

Client::Client(const std::string& library_path, const Options& options, const KeyValues* store)
    : plugin_(std::make_unique<Plugin>(library_path)) {
  if (options.contains("cpu_device_count")) keep_subnormals(library_path);
  const std::vector<PJRT_NamedValue> values = named_values(options);
  PJRT_Client_Create_Args arguments{.create_options = values.data(), .num_options = values.size()};
  if (store != nullptr) offer(*store, arguments);
  raw_ = plugin().call(&PJRT_Api::PJRT_Client_Create, "PJRT_Client_Create", arguments).client;
  const auto name = PJRT_CALL(plugin(), PJRT_Client_PlatformName, .client = raw_);
  platform_.assign(name.platform_name, name.platform_name_size);
  const auto version = PJRT_CALL(plugin(), PJRT_Client_PlatformVersion, .client = raw_);
  version_.assign(version.platform_version, version.platform_version_size);
  const auto found = PJRT_CALL(plugin(), PJRT_Client_AddressableDevices, .client = raw_);
  devices_.assign(found.addressable_devices,
                  found.addressable_devices + found.num_addressable_devices);
}

Client::~Client() {
  release([&] { PJRT_CALL(plugin(), PJRT_Client_Destroy, .client = raw_); });
}

std::optional<MemoryUse> Client::memory_use(PJRT_Device* device) const {
  try {
    const auto stats = PJRT_CALL(plugin(), PJRT_Device_MemoryStats, .device = device);
    if (!stats.peak_bytes_in_use_is_set) return std::nullopt;
    return MemoryUse{stats.bytes_in_use, stats.peak_bytes_in_use,
                     stats.bytes_limit_is_set ? stats.bytes_limit : 0};
  } catch (const Error&) {
    return std::nullopt;
  }
}

BufferPtr Client::upload(PJRT_Device* device, const HostArray& array) const {
  auto [buffer, done] =
      transfer(plugin(), raw_, device, array, PJRT_HostBufferSemantics_kImmutableOnlyDuringCall);
  await(plugin(), done);
  return buffer;
}

BufferPtr Client::start_upload(PJRT_Device* device, const HostArray& array,
                               std::shared_ptr<void> owner) const {
  auto [buffer, done] = transfer(plugin(), raw_, device, array,
                                 PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes);
  on_ready(
      plugin(), done,
      [owner = std::move(owner), busy = std::make_shared<Busy>()](const std::exception_ptr&) {});
  return buffer;
}

bool Client::has_room(PJRT_Device* device, std::span<const int64_t> blocks) const {
  std::list<Buffer> held;
  try {
    for (const int64_t& bytes : blocks) {
      PJRT_Buffer* block = PJRT_CALL(plugin(), PJRT_Client_CreateUninitializedBuffer,
                                     .client = raw_, .shape_dims = &bytes, .shape_num_dims = 1,
                                     .shape_element_type = PJRT_Buffer_Type_U8, .device = device)
                               .buffer;
      held.emplace_back(plugin(), block);
    }
    for (const Buffer& block : held)
      await(plugin(), PJRT_CALL(plugin(), PJRT_Buffer_ReadyEvent, .buffer = block.raw()).event);
  } catch (const OutOfMemory&) {
    return false;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): plugins need not implement it
  }
  return true;
}

BufferPtr Client::adopt(PJRT_Device* device, const HostArray& array,
                        std::shared_ptr<void> owner) const {
  auto [buffer, done] =
      transfer(plugin(), raw_, device, array, PJRT_HostBufferSemantics_kMutableZeroCopy);
  on_ready(plugin(), done, [owner = std::move(owner)](const std::exception_ptr&) {});
  return buffer;
}

std::vector<int64_t> Client::all_device_ids() const {
  const auto all = PJRT_CALL(plugin(), PJRT_Client_Devices, .client = raw_);
  std::vector<std::pair<int, int64_t>> places;
  for (PJRT_Device* device : std::span(all.devices, all.num_devices)) {
    PJRT_DeviceDescription* it =
        PJRT_CALL(plugin(), PJRT_Device_GetDescription, .device = device).device_description;
    places.emplace_back(
        PJRT_CALL(plugin(), PJRT_DeviceDescription_ProcessIndex, .device_description = it)
            .process_index,
        PJRT_CALL(plugin(), PJRT_DeviceDescription_Id, .device_description = it).id);
  }
  std::ranges::stable_sort(places, {}, &std::pair<int, int64_t>::first);
  const auto ids = std::views::values(places);
  return {ids.begin(), ids.end()};
}

std::unique_ptr<Executable> Client::compile(std::string_view stablehlo, const Options& flags,
                                            Spread spread) const {
  const PJRT_Program program = mlir_program(stablehlo);
  const std::string options = compile_options(flags, spread, all_device_ids());
  return std::make_unique<Executable>(
      plugin(), PJRT_CALL(plugin(), PJRT_Client_Compile, .client = raw_, .program = &program,
                          .compile_options = options.data(), .compile_options_size = options.size())
                    .executable);
}

std::unique_ptr<Executable> Client::deserialize(std::string_view bytes) const {
  return std::make_unique<Executable>(
      plugin(),
      PJRT_CALL(plugin(), PJRT_Executable_DeserializeAndLoad, .client = raw_,
                .serialized_executable = bytes.data(), .serialized_executable_size = bytes.size())
          .loaded_executable);
}

}  // namespace lazuli::pjrt
