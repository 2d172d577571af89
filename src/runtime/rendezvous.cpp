#include "runtime/rendezvous.h"

#include <list>
#include <map>
#include <thread>

#include "core/fail.h"
#include "core/interrupt.h"

namespace wick {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kRetryPause{50};
/// Until it has said hello, a caller may be anyone.
constexpr std::uint32_t kMaxGreetingBytes = 1 << 16;
constexpr std::string_view kAdvice =
    "Across machines, set MASTER_ADDR to the IP address of rank 0. WICK_RANK_TIMEOUT sets the time";

/// The number changes with what ranks say to each other.
std::string hello_of(const Placement& placement, int rank) {
  return fmt::format("wick 1: rank {} of {} in {}", rank, placement.size, placement.job);
}

std::string address_of(const Placement& placement) {
  return fmt::format("{}:{}", escape_controls(placement.host), placement.port);
}

}  // namespace

std::vector<Link> await_ranks(const Placement& placement, const os::Socket& listener) {
  std::map<std::string, int> missing;
  for (int rank = 1; rank < placement.size; ++rank) missing[hello_of(placement, rank)] = rank;
  std::map<int, Link> arrived;
  std::list<Link> callers;
  const auto is_dealt_with = [&](Link& caller) {
    const std::optional<Link::Message> hello = caller.poll(kMaxGreetingBytes);
    if (!hello) return caller.is_broken();
    if (const auto expected = missing.extract(hello->body)) {
      arrived.emplace(expected.mapped(), std::move(caller));
    } else {
      caller.send(Link::Kind::failure,
                  fmt::format("the rank 0 at {} is of another job or version, or has this rank "
                              "already; check the variables, or set another MASTER_PORT",
                              address_of(placement)));
    }
    return true;
  };

  const auto give_up = [&](const std::string& reason) {
    for (const auto& [rank, link] : arrived) link.send(Link::Kind::failure, reason);
    throw Error(reason);
  };
  for (const auto deadline = Clock::now() + placement.patience; !missing.empty();) {
    poll_interrupt();
    if (Clock::now() >= deadline) {
      // As a number, since a machine's own name often stands for loopback there.
      give_up(fmt::format(
          "rank {} did not arrive at {}:{} within {} s. {}",
          listed(missing, " and ", [](const auto& entry) { return std::to_string(entry.second); }),
          listener.host(), listener.port(), placement.patience.count(), kAdvice));
    }
    for (auto& [rank, link] : arrived) {
      if (link.poll() || link.is_broken()) give_up(fmt::format("rank {} has died", rank));
    }
    std::vector<const os::Socket*> sockets = {&listener};
    for (const Link& caller : callers) sockets.push_back(&caller.socket());
    os::Socket::await(sockets, kRetryPause);
    if (auto socket = listener.accept(placement.patience)) callers.emplace_back(std::move(*socket));
    if (std::ssize(callers) > Placement::kMaxRanks / 2) callers.pop_front();
    callers.remove_if(is_dealt_with);
  }
  std::vector<Link> links;
  for (auto& [rank, link] : arrived) links.emplace_back(std::move(link)).send(Link::Kind::welcome);
  return links;
}

Link reach_first_rank(const Placement& placement) {
  auto deadline = Clock::now() + placement.patience;
  const auto check_time = [&] {
    poll_interrupt();
    if (Clock::now() < deadline) return;
    fail("rank 0 did not answer at {} within {} s. {}", address_of(placement),
         placement.patience.count(), kAdvice);
  };
  std::optional<os::Socket> socket;
  while (!(socket = os::Socket::connect(placement.host, placement.port, placement.patience))) {
    check_time();
    std::this_thread::sleep_for(kRetryPause);
  }
  Link link(std::move(*socket));
  link.send(Link::Kind::hello, hello_of(placement, placement.rank));

  // Rank 0 gives up first, and says who is missing.
  deadline = Clock::now() + placement.patience + std::chrono::seconds(1);
  const std::vector<const os::Socket*> awaited = {&link.socket()};
  std::optional<Link::Message> answer;
  while (!(answer = link.poll(kMaxGreetingBytes)) && !link.is_broken()) {
    check_time();
    os::Socket::await(awaited, kRetryPause);
  }
  if (answer && answer->kind == Link::Kind::welcome) return link;
  if (answer && answer->kind == Link::Kind::failure) throw Error(escape_controls(answer->body));
  fail("rank 0 has gone, or {} is another program's", address_of(placement));
}

}  // namespace wick
