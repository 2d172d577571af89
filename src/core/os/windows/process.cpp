#include "core/os/process.h"

#include <array>
#include <mutex>

#include "core/fail.h"
#include "core/os/windows/win32.h"

namespace wick::os {
namespace {

struct Pipe {
  Pipe() {
    HANDLE read_end = nullptr;
    HANDLE write_end = nullptr;
    if (const auto error = last_error_unless(::CreatePipe(&read_end, &write_end, nullptr, 0))) {
      fail("cannot start a process: {}", error.message());
    }
    reader.reset(read_end);
    writer.reset(write_end);
  }

  OwnedHandle reader, writer;
};

/// As the C library splits it again: backslashes are special only before a quote.
std::wstring command_line(const std::vector<std::string>& command) {
  std::string line;
  for (const std::string& argument : command) {
    line += line.empty() ? "\"" : " \"";
    std::size_t backslashes = 0;
    for (const char c : argument) {
      if (c == '"') line.append(backslashes + 1, '\\');
      backslashes = c == '\\' ? backslashes + 1 : 0;
      line += c;
    }
    line.append(backslashes, '\\') += '"';
  }
  return to_utf16(line);
}

/// Hands the two handles to a new process, as its standard input and error.
OwnedHandle spawn(const std::vector<std::string>& command, OwnedHandle input, OwnedHandle errors) {
  // A child that inherited another's pipes would keep them from ever ending.
  static std::mutex inheritance;
  const std::lock_guard lock(inheritance);
  const std::array inherited = {std::move(input), std::move(errors)};
  for (const OwnedHandle& handle : inherited) {
    ::SetHandleInformation(handle.get(), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
  }
  STARTUPINFOW startup{.cb = sizeof(startup),
                       .dwFlags = STARTF_USESTDHANDLES,
                       .hStdInput = inherited[0].get(),
                       .hStdOutput = ::GetStdHandle(STD_OUTPUT_HANDLE),
                       .hStdError = inherited[1].get()};
  PROCESS_INFORMATION child{};
  if (const auto error = last_error_unless(
          ::CreateProcessW(to_utf16(command.at(0)).c_str(), command_line(command).data(), nullptr,
                           nullptr, TRUE, 0, nullptr, nullptr, &startup, &child))) {
    fail("{}: cannot start: {}", escape_controls(command[0]), error.message());
  }
  ::CloseHandle(child.hThread);
  return OwnedHandle(child.hProcess);
}

}  // namespace

ChildResult run_child(const std::vector<std::string>& command, std::string_view input) {
  Pipe to_child;
  Pipe from_child;
  const OwnedHandle child =
      spawn(command, std::move(to_child.reader), std::move(from_child.writer));
  // This fails if the child has gone, whose status then says why.
  write_to(to_child.writer.get(), input.data(), input.size());
  to_child.writer.reset();

  ChildResult result;
  std::array<char, 4096> buffer{};
  std::error_code ignored;
  while (const std::size_t count =
             read_from(from_child.reader.get(), buffer.data(), buffer.size(), ignored)) {
    result.errors.append(buffer.data(), count);
  }
  result.errors.erase(result.errors.find_last_not_of("\r\n") + 1);

  DWORD status = 0;
  ::WaitForSingleObject(child.get(), INFINITE);
  ::GetExitCodeProcess(child.get(), &status);
  constexpr DWORD kAborted = 3;
  constexpr DWORD kFirstException = 0xC0000000;
  const bool exception = status >= kFirstException && status <= 0xC000FFFF;
  result.succeeded = status == 0;
  result.crashed = status == kAborted || (exception && status != STATUS_CONTROL_C_EXIT);
  result.ending = exception ? fmt::format("was ended by exception {:#X}", status)
                            : fmt::format("exited with status {}", status);
  return result;
}

std::string own_program() { return to_utf8(module_file(nullptr)); }

void start_copy(const std::map<std::string, std::string>& /*variables*/) {
  fail("several ranks need Linux");
}

void end_copies(std::chrono::seconds /*grace*/) {}

}  // namespace wick::os
