#include "text/grammar/alphabet.h"

namespace wick::grammar {

Alphabet::Alphabet(std::map<CharSet, CharSet>& sets, Budget& budget) {
  Cuts cuts;
  cuts.add({{0, kLastCode}});
  for (const auto& [chars, symbols] : sets) cuts.add(chars);
  const CharSet pieces = std::move(cuts).pieces();
  const auto for_each_piece = [&](const CharSet& chars, auto visit) {
    for (const CodeRange codes : chars) {
      auto piece = std::ranges::lower_bound(pieces, codes.first, {}, &CodeRange::first);
      for (; piece != pieces.end() && piece->last <= codes.last; ++piece) {
        budget.spend(2);
        visit(static_cast<std::size_t>(piece - pieces.begin()));
      }
    }
  };

  // Each set splits the groups of pieces that it touches.
  std::vector<std::size_t> groups(pieces.size(), 0);
  std::size_t group_count = 1;
  for (const auto& [chars, symbols] : sets) {
    std::map<std::size_t, std::size_t> split;
    for_each_piece(chars, [&](std::size_t i) {
      groups[i] = split.try_emplace(groups[i], group_count + split.size()).first->second;
    });
    group_count += split.size();
  }

  std::map<std::size_t, char32_t> symbol_of_group;
  std::vector<char32_t> symbol_of_piece;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const auto [entry, is_new] =
        symbol_of_group.try_emplace(groups[i], static_cast<char32_t>(chars_.size()));
    if (is_new) chars_.emplace_back();
    chars_[entry->second].push_back(pieces[i]);
    symbol_of_piece.push_back(entry->second);
  }
  for (auto& [chars, symbols] : sets) {
    std::vector<CodeRange> found;
    for_each_piece(
        chars, [&](std::size_t i) { found.push_back({symbol_of_piece[i], symbol_of_piece[i]}); });
    symbols = tidied(std::move(found));
  }
}

Automaton Alphabet::spell_out(Automaton automaton, Budget& budget) const {
  std::vector<Automaton::Edge> edges;
  for (Automaton::State& state : automaton.states) {
    edges.clear();
    for (const auto& [symbols, target] : state.edges) {
      for (char32_t symbol = symbols.first; symbol <= symbols.last; ++symbol) {
        budget.spend(2 * chars_[symbol].size());
        for (const CodeRange codes : chars_[symbol]) edges.push_back({codes, target});
      }
    }
    std::ranges::sort(edges, {}, [](const Automaton::Edge& edge) { return edge.codes.first; });
    state.edges.clear();
    for (const Automaton::Edge& edge : edges) state.append(edge);
  }
  return automaton;
}

}  // namespace wick::grammar
