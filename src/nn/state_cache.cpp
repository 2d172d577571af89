#include "nn/state_cache.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "core/arithmetic.h"
#include "core/backend.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "ops/arguments.h"

namespace wick {
namespace {

std::size_t find_group(const std::vector<CacheShape::Group>& groups, const PagesSpec& spec) {
  const auto holds = [&](const CacheShape::Group& group) {
    return group.window == spec.window && group.over == spec.over;
  };
  return std::ranges::find_if(groups, holds) - groups.begin();
}

Shape preceded(Shape leading, const Shape& rest) {
  for (const std::int64_t size : rest) leading.push_back(size);
  return leading;
}

const StateCache& cache_of(const Batch& batch, std::string_view caller) {
  if (batch.cache == nullptr) {
    fail("{}: a batch of whole sequences has no cache; attend to its own tokens instead", caller);
  }
  return *batch.cache;
}

template <typename T>
const T& declared(const std::vector<T>& all, std::size_t index) {
  if (index >= all.size()) {
    fail(
        "the model uses state that it has not declared; declare it in the constructor, with the "
        "Weights that it is given");
  }
  return all[index];
}

/// table[rows[i]] = values[i], for a table of two dimensions.
void put_rows(const Tensor& table, const Tensor& rows, const Tensor& values) {
  const Shape shape{rows.size(0), table.size(1)};
  Backend::of(table).scatter({table, 0, rows.to(DType::i64).unsqueeze(1).expand(shape),
                              values.detach().to(table.dtype()).reshape(shape)});
}

}  // namespace

std::vector<CacheShape::Group> CacheShape::groups() const {
  std::vector<Group> groups;
  for (const PagesSpec& spec : pages) {
    const std::size_t group = find_group(groups, spec);
    if (group == groups.size()) groups.push_back({spec.window, spec.over});
    groups[group].token_bytes += byte_size(spec.row, *spec.dtype);
  }
  return groups;
}

std::int64_t CacheShape::state_bytes() const {
  std::int64_t bytes = 0;
  for (const Recurrent& state : states) bytes += byte_size(state.shape, state.dtype);
  return bytes;
}

StateCache::StateCache(const CacheShape& shape, std::span<const std::int64_t> pages,
                       std::int64_t slots, Device device)
    : paged_(shape.pages.size()) {
  // Each member starts as well aligned as any kernel wants.
  constexpr std::int64_t kAlignment = 512;
  const std::vector<CacheShape::Group> groups = shape.groups();
  std::map<std::tuple<std::size_t, std::int64_t, DType>, std::vector<std::size_t>> alike;
  for (std::size_t i = 0; const PagesSpec& spec : shape.pages) {
    alike[{find_group(groups, spec), spec.row.numel(), *spec.dtype}].push_back(i++);
  }
  for (const auto& [kind, members] : alike) {
    const auto [group, row, dtype] = kind;
    const std::int64_t rows = pages[group] * kPageSize;
    const Tensor bank =
        Tensor::empty({std::ssize(members), round_up((rows + 1) * row, kAlignment)}, dtype, device);
    banks_.push_back(
        {group, bank.narrow(1, 0, rows * row).view({bank.size(0), pages[group], kPageSize * row})});
    for (std::int64_t place = 0; const std::size_t i : members) {
      const Tensor own =
          bank.select(0, place++).narrow(0, 0, (rows + 1) * row).view({rows + 1, row});
      paged_[i] = {
          own.narrow(0, 0, rows).view(preceded({pages[group], kPageSize}, shape.pages[i].row)), own,
          group};
    }
  }
  for (const CacheShape::Recurrent& state : shape.states) {
    states_.push_back(Tensor::empty(preceded({slots}, state.shape), state.dtype, device));
  }
}

void StateCache::copy_page(std::size_t group, std::int64_t from, std::int64_t to) const {
  for (const auto& [owner, pages] : banks_) {
    // Not copy_, which would take the two for overlapping.
    if (owner == group) Backend::of(pages).copy({pages.select(1, from), pages.select(1, to)});
  }
}

const Tensor& Pages::data(const Batch& batch) const {
  return declared(cache_of(batch, "Pages").paged(), index_).pages;
}

const Batch::Paging& Pages::paging(const Batch& batch) const {
  return batch.paging[declared(cache_of(batch, "Pages").paged(), index_).group];
}

void Pages::write(const Batch& batch, const Tensor& values) const {
  const Tensor& rows = paging(batch).rows;
  const StateCache::Paged& own = batch.cache->paged()[index_];
  Shape shape = own.pages.select(0, 0).shape();
  shape[0] = rows.size(0);
  Arguments check("Pages");
  check("the cache", own.rows);
  check("what is written", values).shape(shape, "[tokens, row...]");
  put_rows(own.rows, remainder(rows, own.rows.size(0)), values);
}

const Tensor& State::data(const Batch& batch) const {
  return declared(cache_of(batch, "State").states(), index_);
}

Tensor State::read(const Batch& batch) const {
  if (batch.cache != nullptr) return index_select(data(batch), 0, batch.slots);
  return zeros(preceded({batch.query_offsets.size(0) - 1}, shape_), dtype_, batch.ids.device());
}

void State::write(const Batch& batch, const Tensor& values) const {
  Arguments check("State");
  check("the batch", batch.ids);
  check("what is written", values)
      .shape(preceded({batch.query_offsets.size(0) - 1}, shape_), "[sequences, shape...]");
  if (batch.cache != nullptr) put_rows(data(batch).view({-1, shape_.numel()}), batch.slots, values);
}

}  // namespace wick
