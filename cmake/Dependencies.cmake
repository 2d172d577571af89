# Each library comes from the system if it is there and new enough, and is fetched otherwise.
include(${CMAKE_CURRENT_LIST_DIR}/Fetching.cmake)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR}/modules)
find_package(Threads REQUIRED)

wick_dependency(hwy FIND 1.0.3
  URL https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
  SHA256 7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343
  OPTIONS HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_INSTALL=OFF
    HWY_ENABLE_TESTS=OFF HWY_FORCE_STATIC_LIBS=ON)
wick_alias(hwy::hwy hwy)

wick_dependency(fmt FIND 9
  URL https://github.com/fmtlib/fmt/archive/refs/tags/10.1.1.tar.gz
  SHA256 78b8c0a72b1c35e4443a7e308df52498252d1cefc2b08c9a97bc9ee6cfe61f8b
  OPTIONS FMT_INSTALL=OFF)

wick_dependency(nlohmann_json FIND 3.11
  URL https://github.com/nlohmann/json/archive/refs/tags/v3.11.3.tar.gz
  SHA256 0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406)

# A fetched libcurl needs nothing but the system's TLS, and trusts the certificates that it does.
if(WIN32)
  set(curl_tls CURL_USE_SCHANNEL=ON)
elseif(NOT DEFINED CURL_ENABLE_SSL OR CURL_ENABLE_SSL)
  set(curl_tls CURL_CA_BUNDLE=none CURL_CA_FALLBACK=ON CURL_CA_PATH=none)
endif()
wick_dependency(CURL FIND 7.68
  URL https://curl.se/download/curl-8.14.1.tar.gz
  SHA256 6766ada7101d292b42b8b15681120acd68effa4a9660935853cf6d61f0d984d4
  OPTIONS BUILD_CURL_EXE=OFF BUILD_EXAMPLES=OFF BUILD_LIBCURL_DOCS=OFF BUILD_MISC_DOCS=OFF
    CURL_BROTLI=OFF CURL_DISABLE_INSTALL=ON CURL_USE_LIBPSL=OFF CURL_USE_LIBSSH2=OFF CURL_ZLIB=OFF
    CURL_ZSTD=OFF ENABLE_CURL_MANUAL=OFF HTTP_ONLY=ON PICKY_COMPILER=OFF USE_LIBIDN2=OFF
    USE_NGHTTP2=OFF ${curl_tls})

# Downloads are hashed by the system's cryptography, which libcurl's TLS has loaded anyway.
if(WIN32)
  set(wick_crypto bcrypt)
else()
  find_package(OpenSSL 1.1.1 REQUIRED COMPONENTS Crypto)
  set(wick_crypto OpenSSL::Crypto)
endif()

wick_dependency(ZLIB FIND 1.2.9
  URL https://github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz
  SHA256 9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23
  OPTIONS SKIP_INSTALL_ALL=ON ZLIB_BUILD_EXAMPLES=OFF)
wick_alias(ZLIB::ZLIB zlibstatic)

wick_dependency(PCRE2
  URL https://github.com/PCRE2Project/pcre2/releases/download/pcre2-10.46/pcre2-10.46.tar.gz
  SHA256 8d28d7f2c3b970c3a4bf3776bcbb5adfc923183ce74bc8df1ebaad8c1985bd07
  OPTIONS PCRE2_BUILD_PCRE2GREP=OFF PCRE2_BUILD_TESTS=OFF PCRE2_SHOW_REPORT=OFF
    PCRE2_STATIC_PIC=ON PCRE2_SUPPORT_JIT=ON)
wick_alias(PCRE2::8BIT pcre2-8-static)

wick_dependency(utf8proc
  URL https://github.com/JuliaStrings/utf8proc/archive/refs/tags/v2.9.0.tar.gz
  SHA256 18c1626e9fc5a2e192311e36b3010bfc698078f692888940f1fa150547abb0c1
  OPTIONS UTF8PROC_INSTALL=OFF)
wick_alias(utf8proc::utf8proc utf8proc)

# Only the headers: the libraries of the same major release are opened on first use.
wick_dependency(FFmpeg FIND 58 HEADERS_ONLY FFmpeg::headers
  URL https://ffmpeg.org/releases/ffmpeg-7.1.5.tar.xz
  SHA256 de668509caf9e35e3cd162473441fdb29538c6d96ed080292b3cf9e6fc5d558f)
FetchContent_GetProperties(FFmpeg SOURCE_DIR ffmpeg_sources)
if(ffmpeg_sources)
  message(WARNING "FFmpeg's headers are not installed, so this wick reads audio only with FFmpeg 7")
  # They are copied because their neighbour VERSION would hide <version> where case is ignored.
  set(ffmpeg_headers ${PROJECT_BINARY_DIR}/ffmpeg)
  foreach(library avcodec avformat avutil swresample)
    file(COPY ${ffmpeg_sources}/lib${library} DESTINATION ${ffmpeg_headers}
      FILES_MATCHING PATTERN *.h)
  endforeach()
  file(CONFIGURE OUTPUT ${ffmpeg_headers}/libavutil/avconfig.h
    CONTENT "#define AV_HAVE_BIGENDIAN 0\n#define AV_HAVE_FAST_UNALIGNED 0\n")
  set_property(TARGET FFmpeg::headers PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${ffmpeg_headers})
endif()

if(WICK_BUILD_CLI)
  wick_dependency(CLI11 FIND 2.1
    URL https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.4.1.tar.gz
    SHA256 73b7ec52261ce8fe980a29df6b4ceb66243bb0b779451dbd3d014cfec9fdbb58)

  # `wick chat` edits plain lines without it. It has no CMake project, so it is never fetched.
  if(NOT WIN32 AND NOT FETCHCONTENT_TRY_FIND_PACKAGE_MODE STREQUAL NEVER)
    find_package(LibEdit)
  endif()
endif()

if(WICK_BUILD_SERVER)
  wick_dependency(Boost FIND 1.74 CONFIG HEADERS_ONLY Boost::headers
    URL https://archives.boost.io/release/1.83.0/source/boost_1_83_0.tar.bz2
    SHA256 6478edfe2f3305127cffe8caf73ea0176c53769f4bf1585be237eb30798c3b8e)
endif()

if(WICK_BUILD_TESTS)
  # Under the name GTest, FetchContent's gtest_SOURCE_DIR would hide the project's own.
  wick_dependency(googletest FIND 1.11 NAMES GTest
    URL https://github.com/google/googletest/releases/download/v1.16.0/googletest-1.16.0.tar.gz
    SHA256 78c676fc63881529bf97bf9d45948d905a66833fbfa5318ea2cd7478cb98f399
    OPTIONS INSTALL_GTEST=OFF)

  # RapidCheck makes no releases.
  wick_dependency(rapidcheck
    URL https://github.com/emil-e/rapidcheck.git COMMIT a5724ea5b0b00147109b0605c377f1e54c353ba2
    OPTIONS RC_ENABLE_GTEST=ON)
  if(TARGET rapidcheck_gtest)
    # An installed copy has <rapidcheck/gtest.h> beside its other headers.
    get_target_property(folders rapidcheck_gtest INTERFACE_INCLUDE_DIRECTORIES)
    target_include_directories(rapidcheck SYSTEM INTERFACE ${folders})
  endif()
endif()

if(WICK_BUILD_TESTS AND NOT CMAKE_CROSSCOMPILING)
  wick_dependency(benchmark
    URL https://github.com/google/benchmark/archive/refs/tags/v1.9.1.tar.gz
    SHA256 32131c08ee31eeff2c8968d7e874f3cb648034377dfc32a4c377fa8796d84981
    OPTIONS BENCHMARK_ENABLE_INSTALL=OFF BENCHMARK_ENABLE_TESTING=OFF BENCHMARK_ENABLE_WERROR=OFF)
endif()
