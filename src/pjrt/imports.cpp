#include "pjrt/imports.h"

#include <dlfcn.h>
#include <link.h>

#include <map>
#include <span>

namespace lazuli::pjrt {

// NOLINTBEGIN(performance-no-int-to-ptr): ELF's tables hold addresses as integers
bool redirect_import(const std::string& library_path, std::string_view name, void* replacement) {
  void* handle = dlopen(library_path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  link_map* library = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&library)) != 0)
    return false;
  std::map<ElfW(Sxword), ElfW(Xword)> table;
  for (const ElfW(Dyn)* entry = library->l_ld; entry->d_tag != DT_NULL; ++entry) {
    table[entry->d_tag] = entry->d_un.d_val;
  }
  const bool is_read_only = table.contains(DT_BIND_NOW) || (table[DT_FLAGS] & DF_BIND_NOW) != 0 ||
                            (table[DT_FLAGS_1] & DF_1_NOW) != 0;
  if (is_read_only || table[DT_PLTREL] != DT_RELA || table[DT_JMPREL] < library->l_addr)
    return false;
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(table[DT_SYMTAB]);
  const auto* names = reinterpret_cast<const char*>(table[DT_STRTAB]);
  for (const ElfW(Rela) & entry : std::span(reinterpret_cast<const ElfW(Rela)*>(table[DT_JMPREL]),
                                            table[DT_PLTRELSZ] / sizeof(ElfW(Rela)))) {
    if (names + symbols[ELF64_R_SYM(entry.r_info)].st_name != name) continue;
    *reinterpret_cast<void**>(library->l_addr + entry.r_offset) = replacement;
    return true;
  }
  return false;
}
// NOLINTEND(performance-no-int-to-ptr)

}  // namespace lazuli::pjrt
