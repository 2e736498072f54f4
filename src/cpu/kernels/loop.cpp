#include "cpu/kernels/loop.h"

#include <numeric>
#include <utility>

#include "cpu/kernels/routines.h"

namespace lazuli::kernels {
namespace {

using Access = Loop::Access;
using Kind = Access::Kind;

constexpr int64_t widest = 8;  // bytes of an element
constexpr int64_t few = 8;     // elements, for which a tile is one cache line

/// Some rows along the innermost axis, or the same part of each.
struct Tile {
  int64_t row = 0, rows = 0, column = 0, columns = 0;
};

class Worker {
 public:
  Worker(const Loop& loop, std::byte* const* places, std::byte* memory, int64_t tile_size)
      : loop_(loop), places_(places), memory_(memory), spacing_(round_up(tile_size, few) * widest) {
    for (int64_t i = 0; i < std::ssize(loop.loads); ++i) {
      const Access& load = loop.loads[i];
      if (load.kind != Kind::uniform) continue;
      simd_.move_grid({start_of(load), 0, 0}, {room_for(i), 0, 1}, 1, tile_size, load.bytes);
      values_[i] = room_for(i);
    }
  }

  void run(const Tile& tile) {
    int64_t next = 0;
    for (const Access& load : loop_.loads) {
      if (load.kind != Kind::uniform) {
        values_[next] = in_place(load, tile);
        if (values_[next] == nullptr) move(load, tile, values_[next] = room_for(next), true);
      }
      ++next;
    }
    std::byte* const direct = loop_.stores.size() == 1 ? in_place(loop_.stores[0], tile) : nullptr;
    for (const auto& [function, operands] : loop_.lines) {
      values_[next] = direct != nullptr && next == loop_.stores[0].value ? direct : room_for(next);
      function(values_[next++], values_[operands[0]], values_[operands[1]], values_[operands[2]],
               tile.rows * tile.columns);
    }
    for (const Access& store : loop_.stores) {
      std::byte* const value = values_[store.value];
      std::byte* const home = in_place(store, tile);
      if (home == nullptr) {
        move(store, tile, value, false);
      } else if (home != value) {
        simd_.move_grid({value, 0, 1}, {home, 0, 1}, 1, tile.rows * tile.columns, store.bytes);
      }
    }
  }

 private:
  std::byte* room_for(int64_t value) const { return memory_ + value * spacing_; }
  std::byte* start_of(const Access& access) const { return places_[access.place] + access.offset; }

  std::byte* element(const Access& access, int64_t row, int64_t column) const {
    int64_t offset = column * access.strides[0];
    for (int64_t axis = 1; row > 0; ++axis) {
      const bool is_last = axis + 1 == loop_.rank;
      offset += access.strides[axis] *
                (is_last ? std::exchange(row, 0) : take_digit(row, loop_.sizes[axis]));
    }
    return start_of(access) + offset * access.bytes;
  }

  /// Null unless the tile's elements lie side by side.
  std::byte* in_place(const Access& access, const Tile& tile) const {
    if (access.kind == Kind::dense && tile.columns == loop_.sizes[0])
      return start_of(access) + (tile.row * loop_.sizes[0] + tile.column) * access.bytes;
    return tile.rows == 1 && access.strides[0] == 1 ? element(access, tile.row, tile.column)
                                                    : nullptr;
  }

  void move(const Access& access, const Tile& tile, std::byte* packed, bool is_load) const {
    const int64_t end = tile.row + tile.rows;
    for (int64_t row = tile.row; row < end;) {
      const int64_t rows =
          loop_.rank > 2 ? std::min(end - row, loop_.sizes[1] - row % loop_.sizes[1]) : tile.rows;
      const Grid spread{element(access, row, tile.column), access.strides[1], access.strides[0]};
      const Grid own{packed, tile.columns, 1};
      simd_.move_grid(is_load ? spread : own, is_load ? own : spread, rows, tile.columns,
                      access.bytes);
      packed += rows * tile.columns * access.bytes;
      row += rows;
    }
  }

  const Routines& simd_ = routines();
  const Loop& loop_;
  std::byte* const* places_;
  std::byte* memory_;
  int64_t spacing_;
  std::array<std::byte*, Loop::most_values> values_;  // each is set before it is read
};

Kind kind_of(const Access& access, const Loop& loop) {
  bool is_dense = true;
  bool is_uniform = true;
  for (int64_t axis = 0, stride = 1; axis < loop.rank; stride *= loop.sizes[axis++]) {
    is_dense &= access.strides[axis] == stride || loop.sizes[axis] == 1;
    is_uniform &= access.strides[axis] == 0;
  }
  return is_dense ? Kind::dense : is_uniform ? Kind::uniform : Kind::strided;
}

}  // namespace

void Loop::simplify() {
  const auto for_all = [&](const auto& visit) {
    std::ranges::for_each(loads, visit);
    std::ranges::for_each(stores, visit);
  };
  Axes order{};
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t axis) { return stores[0].strides[axis]; });
  Axes kept{};
  Axes merged{1};
  int64_t kept_count = 0;
  for (const int64_t axis : order) {
    if (axis >= rank || sizes[axis] == 1) continue;
    count *= sizes[axis];
    const int64_t last = kept_count - 1;
    bool follows = last >= 0;
    for_all([&](const Access& access) {
      follows = follows && access.strides[axis] == access.strides[kept[last]] * merged[last];
    });
    if (follows) {
      merged[last] *= sizes[axis];
    } else {
      merged[kept_count] = sizes[axis];
      kept[kept_count++] = axis;
    }
  }
  sizes = merged;
  rank = std::max<int64_t>(kept_count, 1);
  for_all([&](Access& access) {
    const Axes strides = std::exchange(access.strides, {});
    for (int64_t i = 0; i < kept_count; ++i) access.strides[i] = strides[kept[i]];
    access.kind = kind_of(access, *this);
  });
}

void Loop::run_flat(std::byte* const* starts, int64_t length, std::byte* room) const {
  const Routines& simd = routines();
  const int64_t load_count = std::ssize(loads);
  std::array<std::byte*, most_values> values;  // each is set before it is read
  for (int64_t i = 0; i < load_count + std::ssize(lines); ++i) {
    values[i] = room + i * flat_tile * widest;
    if (i < load_count && loads[i].kind == Kind::uniform)
      simd.move_grid({starts[i], 0, 0}, {values[i], 0, 1}, 1, flat_tile, loads[i].bytes);
  }
  const bool is_direct = stores.size() == 1 && !lines.empty();
  for (int64_t done = 0; done < length; done += flat_tile) {
    const int64_t part = std::min(flat_tile, length - done);
    for (int64_t i = 0; i < load_count; ++i) {
      if (loads[i].kind == Kind::dense) values[i] = starts[i] + done * loads[i].bytes;
    }
    const auto home = [&](size_t i) { return starts[load_count + i] + done * stores[i].bytes; };
    if (is_direct) values[stores[0].value] = home(0);
    int64_t next = load_count;
    for (const auto& [function, operands] : lines)
      function(values[next++], values[operands[0]], values[operands[1]], values[operands[2]], part);
    for (size_t i = 0; i < stores.size() && !is_direct; ++i)
      simd.move_grid({values[stores[i].value], 0, 1}, {home(i), 0, 1}, 1, part, stores[i].bytes);
  }
}

void Loop::run(std::byte* const* places, const Team& team) const {
  const int64_t value_count = std::ssize(loads) + std::ssize(lines);
  const int64_t columns = sizes[0];
  constexpr int64_t on_stack = 1024;
  if (round_up(count, few) * value_count <= on_stack) {
    alignas(64) std::array<std::byte, on_stack * widest> memory;
    return Worker(*this, places, memory.data(), count)
        .run({0, rank == 1 ? 1 : count / columns, 0, columns});
  }
  const int64_t tile_size = value_count <= 6 ? 1024 : 256;
  const int64_t rows = count / columns;
  // An array that lies across the rows is read a cache line of rows at a time.
  const bool is_across = std::ranges::any_of(
      loads, [](const Access& load) { return load.strides[0] > 1 && load.strides[1] == 1; });
  const int64_t width =
      std::min(columns, is_across ? tile_size / std::min<int64_t>(sizes[1], 16) : tile_size);
  const int64_t tile_rows = tile_size / width;
  const int64_t tiles_in_row = divide_up(columns, width);
  const Split shares(divide_up(rows, tile_rows) * tiles_in_row,
                     team.tasks_for(16 * count * (value_count + 1)));
  team.for_each(shares.count(), [&](int64_t share) {
    const Scratch memory(value_count * tile_size * widest / 4);
    Worker worker(*this, places, reinterpret_cast<std::byte*>(memory.data()),
                  std::min(tile_size, count));
    const Range own = shares[share];
    int64_t row = own.start / tiles_in_row * tile_rows;
    int64_t column = own.start % tiles_in_row * width;
    for (int64_t i = 0; i < own.size; ++i) {
      worker.run({row, std::min(tile_rows, rows - row), column, std::min(width, columns - column)});
      column += width;
      if (column < columns) continue;
      column = 0;
      row += tile_rows;
    }
  });
}

}  // namespace lazuli::kernels
