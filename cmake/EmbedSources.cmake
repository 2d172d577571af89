# Writes OUTPUT, a C++ file that holds the text of FILES, which are relative to ROOT.
# FOLDER/embedded_sources.h declares what it defines, in NAMESPACE; unless given, for CUDA's kernels.
if(NOT FOLDER)
  set(FOLDER backends/cuda)
  set(NAMESPACE wick::cuda)
endif()

# Arrays of bytes, unlike string literals, have no length limit in any compiler.
set(arrays "")
set(entries "")
foreach(name IN LISTS FILES)
  file(READ "${ROOT}/${name}" bytes HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  string(MAKE_C_IDENTIFIER "${name}" identifier)
  string(APPEND arrays "constexpr char ${identifier}[] = {${bytes}0};\n")
  string(APPEND entries "    {\"${name}\", ${identifier}},\n")
endforeach()

file(WRITE "${OUTPUT}" "#include \"${FOLDER}/embedded_sources.h\"

namespace ${NAMESPACE} {
namespace {

${arrays}
constexpr EmbeddedSource kSources[] = {
${entries}};

}  // namespace

std::span<const EmbeddedSource> embedded_sources() { return kSources; }

}  // namespace ${NAMESPACE}
")
