# What differs between Windows and the rest. It holds for fetched libraries too.
if(WIN32)
  set(wick_system windows)
  add_compile_definitions(NOMINMAX= WIN32_LEAN_AND_MEAN= _WIN32_WINNT=0x0A00)
else()
  set(wick_system posix)
endif()

if(MINGW)
  enable_language(RC)
  # GCC does not align the stack for AVX here, and yet spills to it with aligned moves.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wa,-muse-unaligned-vector-move,-mbig-obj>)
  # The programs then need no DLL of the compiler's. A shared wick throws through its runtime.
  if(NOT BUILD_SHARED_LIBS)
    add_link_options(-static)
  endif()
endif()

# Has Windows hand a program its arguments in UTF-8, and read its paths so.
function(wick_use_utf8 program)
  if(MINGW)
    target_sources(${program} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/windows/manifest.rc
      ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/windows/utf8_paths.cpp)
    target_link_options(${program} PRIVATE LINKER:--wrap=_ZNKSt7codecvtIwciE5do_inERiPKcS3_RS3_PwS5_RS5_)
  elseif(WIN32)
    target_sources(${program} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/windows/wick.manifest)
  endif()
endfunction()
