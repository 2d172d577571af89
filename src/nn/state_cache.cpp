#include "nn/state_cache.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "core/arithmetic.h"
#include "core/backend.h"
#include "core/fail.h"
#include "core/tape.h"
#include "core/tensor_impl.h"
#include "ops/arguments.h"
#include "ops/indexing.h"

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

[[noreturn]] void fail_undeclared() {
  fail(
      "the model uses state that it has not declared; declare it in the constructor, with the "
      "Weights that it is given");
}

const StateCache& cache_of(const Batch& batch, std::string_view caller, const void* owner) {
  if (batch.cache == nullptr) {
    fail("{}: a batch of whole sequences has no cache; attend to its own tokens instead", caller);
  }
  if (!batch.cache->serves(owner)) fail_undeclared();
  return *batch.cache;
}

template <typename T>
const T& declared(const std::vector<T>& all, std::size_t index) {
  if (index >= all.size()) fail_undeclared();
  return all[index];
}

/// table[rows[i]] = values[i].
void put_rows(const Tensor& table, const Tensor& rows, const Tensor& values) {
  Shape shape = table.shape();
  shape[0] = rows.size(0);
  Tensor target = table;
  Tensor ready = values.detach().to(table.dtype()).reshape(shape);
  // A scatter pays for each element, whatever its size.
  if (table.dim() > 1 && table.is_contiguous() &&
      byte_size({table.size(-1)}, table.dtype()) % 8 == 0) {
    target = reinterpret(table, DType::i64);
    ready = reinterpret(ready.clone(), DType::i64);
  }
  Backend::of(table).scatter(
      {target, 0, along_first(rows.to(DType::i64), ready.shape()), ready, false});
}

/// [members, elements], in which each member starts as well aligned as any kernel wants.
Tensor allocate_bank(std::int64_t members, std::int64_t elements, DType dtype, Device device) {
  constexpr std::int64_t kMemberAlignment = 512;
  return Tensor::empty({members, round_up(elements, kMemberAlignment)}, dtype, device)
      .narrow(1, 0, elements);
}

/// Within [members, entries, elements].
void copy_entry(const Tensor& bank, std::int64_t from, std::int64_t to) {
  // Not copy_, which would take the two for overlapping.
  Backend::of(bank).copy({bank.select(1, from), bank.select(1, to)});
}

void require_no_rollback(const Batch& batch) {
  if (batch.token_slots.defined())
    fail("State: this step needs the state after each token; go through the tokens with `scan`");
}

}  // namespace

std::vector<CacheShape::Group> CacheShape::groups() const {
  std::vector<Group> groups;
  for (const PagesSpec& spec : pages) {
    const std::size_t group = find_group(groups, spec);
    if (group == groups.size()) groups.push_back({spec.window, spec.over});
    groups[group].token_bytes += byte_size(spec.row, *spec.dtype);
  }
  const auto source = std::ranges::find(groups, Span::source, &Group::over);
  if (source != groups.end()) std::rotate(source, source + 1, groups.end());
  return groups;
}

std::int64_t CacheShape::state_bytes() const {
  std::int64_t bytes = 0;
  for (const Recurrent& state : states) bytes += byte_size(state.shape, state.dtype);
  return bytes;
}

StateCache::StateCache(const CacheShape& shape, std::span<const std::int64_t> pages,
                       std::int64_t slots, Device device, const void* owner)
    : owner_(owner), paged_(shape.pages.size()), states_(shape.states.size()) {
  allocate_pages(shape, pages, device);
  allocate_states(shape, slots, device);
}

void StateCache::allocate_pages(const CacheShape& shape, std::span<const std::int64_t> pages,
                                Device device) {
  const std::vector<CacheShape::Group> groups = shape.groups();
  std::map<std::tuple<std::size_t, std::int64_t, DType>, std::vector<std::size_t>> alike;
  for (std::size_t i = 0; const PagesSpec& spec : shape.pages) {
    alike[{find_group(groups, spec), spec.row.numel(), *spec.dtype}].push_back(i++);
  }
  for (const auto& [kind, members] : alike) {
    const auto [group, elements, dtype] = kind;
    const std::int64_t rows = pages[group] * kPageSize;
    const Tensor bank = allocate_bank(std::ssize(members), (rows + 1) * elements, dtype, device);
    const bool is_source = groups[group].over == Span::source;
    if (!is_source) {
      banks_.push_back({group, bank.narrow(1, 0, rows * elements)
                                   .view({bank.size(0), pages[group], kPageSize * elements})});
    }
    for (std::int64_t place = 0; const std::size_t i : members) {
      const Shape& row = shape.pages[i].row;
      const std::int64_t heads = row.rank() > 1 ? row[0] : 1;
      const Tensor memory = bank.select(0, place++);
      // A source is read whole for every token, and the host reads a head fastest in one run.
      const Tensor own = is_source && Backend::of(device).is_host()
                             ? memory.view({heads, rows + 1, -1}).transpose(0, 1)
                             : memory.view({rows + 1, heads, -1});
      paged_[i] = {own.narrow(0, 0, rows).view(preceded({pages[group], kPageSize}, row)), own,
                   group};
    }
  }
}

void StateCache::allocate_states(const CacheShape& shape, std::int64_t slots, Device device) {
  std::map<std::pair<std::int64_t, DType>, std::vector<std::size_t>> alike;
  for (std::size_t i = 0; const CacheShape::Recurrent& state : shape.states) {
    alike[{state.shape.numel(), state.dtype}].push_back(i++);
  }
  for (const auto& [kind, members] : alike) {
    const auto [elements, dtype] = kind;
    const Tensor bank = allocate_bank(std::ssize(members), slots * elements, dtype, device);
    state_banks_.push_back(bank.view({bank.size(0), slots, elements}));
    for (std::int64_t place = 0; const std::size_t i : members) {
      states_[i] = bank.select(0, place++).view(preceded({slots}, shape.states[i].shape));
    }
  }
}

void StateCache::copy_page(std::size_t group, std::int64_t from, std::int64_t to) const {
  for (const auto& [owner, pages] : banks_) {
    if (owner == group) copy_entry(pages, from, to);
  }
}

void StateCache::copy_state(std::int64_t from, std::int64_t to) const {
  for (const Tensor& bank : state_banks_) {
    from < 0 ? bank.select(1, to).fill_(0) : copy_entry(bank, from, to);
  }
}

const Tensor& Pages::data(const Batch& batch) const {
  return declared(cache_of(batch, "Pages", owner_).paged(), index_).pages;
}

const Batch::Paging& Pages::paging(const Batch& batch) const {
  return batch.paging[declared(cache_of(batch, "Pages", owner_).paged(), index_).group];
}

void Pages::write(const Batch& batch, const Tensor& values) const {
  const Tensor& rows = paging(batch).rows;
  if (!rows.defined()) {
    fail("Pages: the batch brings no new source; write only where Batch::source is defined");
  }
  const StateCache::Paged& own = batch.cache->paged()[index_];
  Shape shape = own.pages.select(0, 0).shape();
  shape[0] = rows.size(0);
  Arguments check("Pages");
  check("the cache", own.rows);
  check("what is written", values).shape(shape, "[tokens, row...]");
  put_rows(own.rows, remainder(rows, own.rows.size(0)), values);
}

const Tensor& State::entries(const Batch& batch) const {
  return declared(cache_of(batch, "State", owner_).states(), index_);
}

const Tensor& State::data(const Batch& batch) const {
  require_no_rollback(batch);
  return entries(batch);
}

fast::Sequences State::sequences(const Batch& batch) const {
  if (batch.cache == nullptr) return {batch.query_offsets, batch.max_queries};
  return {batch.query_offsets, batch.max_queries, entries(batch), batch.slots, batch.token_slots};
}

Tensor State::read(const Batch& batch) const {
  if (batch.cache != nullptr) return index_select(entries(batch), 0, batch.slots);
  return zeros(preceded({batch.query_offsets.size(0) - 1}, shape_), dtype_, batch.ids.device());
}

void State::write(const Batch& batch, const Tensor& values) const {
  Arguments check("State");
  check("the batch", batch.ids);
  check("what is written", values)
      .shape(preceded({batch.query_offsets.size(0) - 1}, shape_), "[sequences, shape...]");
  require_no_rollback(batch);
  if (batch.cache != nullptr)
    put_rows(entries(batch).view({-1, shape_.numel()}), batch.slots, values);
}

Tensor State::scan(const Batch& batch, const Tensor& x, const Recurrence& recurrence) const {
  const std::int64_t tokens = batch.ids.size(0);
  if (!x.defined() || x.dim() == 0 || x.size(0) != tokens) {
    fail("State: what is scanned must have a row for each of the batch's {} tokens", tokens);
  }
  Tensor state = read(batch);
  const std::int64_t sequences = state.size(0);
  const auto advance = [&](const Tensor& inputs) {
    auto [next, y] = recurrence(state, inputs);
    Argument("State", "the next state", next).shape(state.shape(), "[sequences, shape...]");
    if (!y.defined() || y.dim() == 0 || y.size(0) != sequences) {
      fail("State: the output must have a row for each of the {} sequences", sequences);
    }
    return std::pair(next.to(dtype_), y);
  };
  const bool keeps_each = batch.token_slots.defined();
  if (batch.kind == Batch::Kind::decode && !keeps_each) {
    const auto [next, y] = advance(x);
    write(batch, next);
    return y;
  }

  const Tensor starts = batch.query_offsets.narrow(0, 0, sequences);
  const Tensor ends = batch.query_offsets.narrow(0, 1, sequences);
  Tensor outputs;  // With one more row, for the sequences that have ended.
  for (std::int64_t turn = 0; turn < batch.max_queries; ++turn) {
    const Tensor rows = starts + turn;
    const Tensor goes_on = lt(rows, ends);
    const Tensor taken = where(goes_on, rows, 0);
    const auto [next, y] = advance(index_select(x, 0, taken));
    state = where(leading(goes_on, state.dim()), next, state);
    if (keeps_each) {
      store_rows(state, where(goes_on, index_select(batch.token_slots, 0, taken), -1),
                 entries(batch));
    }
    if (!outputs.defined()) {
      Shape shape = y.shape();
      shape[0] = tokens + 1;
      outputs = zeros(shape, y.dtype(), y.device());
    }
    const Tensor places = where(goes_on, rows, tokens);
    if (is_recorded(outputs, y)) {
      outputs = index_add(outputs, 0, places, y);
    } else {
      put_rows(outputs, places, y);
    }
  }
  if (!keeps_each) write(batch, state);
  return outputs.defined() ? outputs.narrow(0, 0, tokens) : x;
}

}  // namespace wick
