#include "hlo/sharding.h"
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

template <Value (*convert)(Value, const Sharding&)>
Value with_sharding(Value self, const Ints& mesh, const Ints& devices, const Ints& dimensions,
                    const Ints& axes) {
  std::vector<Ints> by_dimension(self.rank());
  for (size_t i = 0; i < axes.size(); ++i) by_dimension.at(dimensions.at(i)).push_back(axes[i]);
  return convert(self, Sharding(mesh, devices, by_dimension));
}

const Register registered{
    {"lazuli::own_shard", with_sharding<own_shard>},
    {"lazuli::join_shards", with_sharding<join_shards>},
};

}  // namespace
}  // namespace lazuli::lower
