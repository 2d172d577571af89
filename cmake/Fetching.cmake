include(FetchContent)

set(WICK_ARCHIVES "" CACHE PATH "A folder of pinned archives, which then need no download")

# Archives are known by their checksums, so their names do not matter.
if(WICK_ARCHIVES)
  file(GLOB archives LIST_DIRECTORIES false ${WICK_ARCHIVES}/*)
  foreach(archive IN LISTS archives)
    file(SHA256 ${archive} checksum)
    set(wick_archive_${checksum} ${archive})
  endforeach()
endif()

# wick_dependency(<package> URL <url> SHA256 <checksum> | COMMIT <hash or tag>
#   [FIND <find_package argument>...]
#   [OPTIONS <variable>=<value>...]    configure a fetched copy
#   [HEADERS_ONLY <target>])           builds nothing of it, and gives its folder this name
function(wick_dependency package)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "URL;SHA256;COMMIT;HEADERS_ONLY" "FIND;OPTIONS")
  # Makes option() and set(CACHE) yield to the variables below.
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_POLICY_DEFAULT_CMP0126 NEW)
  # CMake 4 refuses projects that name a version before this.
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
  foreach(option BUILD_SHARED_LIBS=OFF BUILD_STATIC_LIBS=ON BUILD_TESTING=OFF ${arg_OPTIONS})
    string(REPLACE "=" ";" name_and_value ${option})
    set(${name_and_value})
  endforeach()

  if(arg_COMMIT)
    set(origin GIT_REPOSITORY ${arg_URL} GIT_TAG ${arg_COMMIT})
  elseif(DEFINED wick_archive_${arg_SHA256})
    set(origin URL ${wick_archive_${arg_SHA256}})
  else()
    set(origin URL ${arg_URL} URL_HASH SHA256=${arg_SHA256})
  endif()
  if(arg_HEADERS_ONLY)
    list(APPEND origin SOURCE_SUBDIR no-project)
  endif()
  # SYSTEM goes first, or CMake 3.25 takes it for one more URL.
  FetchContent_Declare(${package} SYSTEM ${origin} FIND_PACKAGE_ARGS ${arg_FIND})
  FetchContent_MakeAvailable(${package})

  FetchContent_GetProperties(${package} SOURCE_DIR folder)
  if(folder AND arg_HEADERS_ONLY)
    add_library(${arg_HEADERS_ONLY} INTERFACE IMPORTED)
    target_include_directories(${arg_HEADERS_ONLY} INTERFACE ${folder})
  elseif(folder)
    # Only what wick links is built, and the copy's own install rules are dropped.
    set_property(DIRECTORY ${folder} PROPERTY EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

# Gives a fetched library the name that the installed one has.
function(wick_alias name fetched)
  if(NOT TARGET ${name})
    add_library(${name} ALIAS ${fetched})
  endif()
endfunction()
