# Finds FFmpeg's headers alone, since wick opens the libraries on first use. The version is
# libavformat's.
include(FindPackageHandleStandardArgs)

find_path(FFmpeg_INCLUDE_DIR libavformat/avformat.h PATH_SUFFIXES ffmpeg)
find_path(FFmpeg_RESAMPLER_INCLUDE_DIR libswresample/swresample.h PATH_SUFFIXES ffmpeg
  HINTS ${FFmpeg_INCLUDE_DIR})
if(FFmpeg_INCLUDE_DIR)
  file(GLOB ffmpeg_version_files ${FFmpeg_INCLUDE_DIR}/libavformat/version*.h)
  foreach(ffmpeg_file IN LISTS ffmpeg_version_files)
    file(STRINGS ${ffmpeg_file} ffmpeg_line REGEX "^#define LIBAVFORMAT_VERSION_MAJOR ")
    if(ffmpeg_line MATCHES "([0-9]+)$")
      set(FFmpeg_VERSION ${CMAKE_MATCH_1})
    endif()
  endforeach()
endif()
find_package_handle_standard_args(FFmpeg
  REQUIRED_VARS FFmpeg_INCLUDE_DIR FFmpeg_RESAMPLER_INCLUDE_DIR VERSION_VAR FFmpeg_VERSION)
if(FFmpeg_FOUND AND NOT TARGET FFmpeg::headers)
  add_library(FFmpeg::headers INTERFACE IMPORTED)
  set_target_properties(FFmpeg::headers PROPERTIES VERSION ${FFmpeg_VERSION})
  target_include_directories(FFmpeg::headers INTERFACE
    ${FFmpeg_INCLUDE_DIR} ${FFmpeg_RESAMPLER_INCLUDE_DIR})
endif()
