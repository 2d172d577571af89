# Each library comes from the system if it is there and new enough, and is fetched otherwise.
include(FetchContent)

# wick_dependency(<package> <GitHub repository> <tag> [FIND <find_package argument>...]
#                 [OPTIONS <variable>=<value>...]), where the options configure a fetched copy.
function(wick_dependency package repository tag)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "FIND;OPTIONS")
  # Makes option() and set(CACHE) yield to the variables below.
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_DEFAULT_CMP0126 NEW)
  foreach(option BUILD_SHARED_LIBS=OFF BUILD_STATIC_LIBS=ON BUILD_TESTING=OFF ${arg_OPTIONS})
    string(REPLACE "=" ";" name_and_value ${option})
    set(${name_and_value})
  endforeach()
  FetchContent_Declare(${package}
    GIT_REPOSITORY https://github.com/${repository}.git
    GIT_TAG ${tag}
    SYSTEM
    FIND_PACKAGE_ARGS ${arg_FIND})
  FetchContent_MakeAvailable(${package})
endfunction()

# Gives a fetched library the name that the installed one has.
function(wick_alias name fetched)
  if(NOT TARGET ${name})
    add_library(${name} ALIAS ${fetched})
  endif()
endfunction()

list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR}/modules)
find_package(Threads REQUIRED)

wick_dependency(hwy google/highway 1.2.0 FIND 1.0.3
  OPTIONS HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_INSTALL=OFF
    HWY_ENABLE_TESTS=OFF)
wick_alias(hwy::hwy hwy)

wick_dependency(fmt fmtlib/fmt 10.1.1 FIND 9 OPTIONS FMT_INSTALL=OFF)
wick_dependency(nlohmann_json nlohmann/json v3.11.3 FIND 3.11)
wick_dependency(CLI11 CLIUtils/CLI11 v2.4.1 FIND 2.1)

wick_dependency(CURL curl/curl curl-8_14_1 FIND 7.68
  OPTIONS BUILD_CURL_EXE=OFF BUILD_EXAMPLES=OFF BUILD_LIBCURL_DOCS=OFF BUILD_MISC_DOCS=OFF
    CURL_DISABLE_INSTALL=ON CURL_USE_LIBPSL=OFF CURL_USE_LIBSSH2=OFF ENABLE_CURL_MANUAL=OFF
    HTTP_ONLY=ON)

# After curl, which would otherwise take a fetched copy for an installed one.
wick_dependency(ZLIB madler/zlib v1.3.1 FIND 1.2.9
  OPTIONS SKIP_INSTALL_ALL=ON ZLIB_BUILD_EXAMPLES=OFF)
wick_alias(ZLIB::ZLIB zlibstatic)
if(TARGET zlibstatic)
  target_include_directories(zlibstatic SYSTEM INTERFACE ${zlib_SOURCE_DIR} ${zlib_BINARY_DIR})
endif()

wick_dependency(PCRE2 PCRE2Project/pcre2 pcre2-10.46
  OPTIONS PCRE2_BUILD_PCRE2GREP=OFF PCRE2_BUILD_TESTS=OFF PCRE2_SHOW_REPORT=OFF
    PCRE2_STATIC_PIC=ON PCRE2_SUPPORT_JIT=ON)
wick_alias(PCRE2::8BIT pcre2-8-static)

wick_dependency(utf8proc JuliaStrings/utf8proc v2.9.0 OPTIONS UTF8PROC_INSTALL=OFF)
wick_alias(utf8proc::utf8proc utf8proc)

# Only headers are used. The release archive has them in one folder, and the repository does not.
FetchContent_Declare(Boost
  URL https://archives.boost.io/release/1.84.0/source/boost_1_84_0.tar.bz2
  URL_HASH SHA256=cc4b893acf645c9d4b698e9a0f08ca8846aa5d6c68275c14c3e7949c24109454
  SOURCE_SUBDIR boost
  FIND_PACKAGE_ARGS 1.74 CONFIG)
FetchContent_MakeAvailable(Boost)
if(NOT TARGET Boost::headers)
  add_library(Boost::headers INTERFACE IMPORTED)
  target_include_directories(Boost::headers INTERFACE ${boost_SOURCE_DIR})
endif()

if(WICK_BUILD_TESTS)
  # Under the name GTest, FetchContent's gtest_SOURCE_DIR would hide the project's own.
  wick_dependency(googletest google/googletest v1.16.0 FIND 1.11 NAMES GTest
    OPTIONS INSTALL_GTEST=OFF)
  # RapidCheck makes no releases.
  wick_dependency(rapidcheck emil-e/rapidcheck a5724ea5b0b00147109b0605c377f1e54c353ba2
    OPTIONS RC_ENABLE_GTEST=ON)
  if(TARGET rapidcheck_gtest)
    # An installed copy has <rapidcheck/gtest.h> beside its other headers.
    get_target_property(folders rapidcheck_gtest INTERFACE_INCLUDE_DIRECTORIES)
    target_include_directories(rapidcheck SYSTEM INTERFACE ${folders})
  endif()
  wick_dependency(benchmark google/benchmark v1.9.1
    OPTIONS BENCHMARK_ENABLE_INSTALL=OFF BENCHMARK_ENABLE_TESTING=OFF BENCHMARK_ENABLE_WERROR=OFF)
endif()
