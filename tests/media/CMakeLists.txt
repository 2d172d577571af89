wick_add_tests(media wick_server audio_test.cpp form_test.cpp speech_test.cpp)

# tests/reference/test_diffusion.py runs the parts of a pipeline through this.
add_executable(diffusion_driver diffusion_driver.cpp)
wick_configure(diffusion_driver)
target_link_libraries(diffusion_driver PRIVATE wick)
