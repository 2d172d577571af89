target_sources(wick_core PRIVATE
  channel_layers.cpp checkpoint.cpp clipping.cpp group_settings.cpp layers.cpp module.cpp
  optimizer.cpp parameter_state.cpp process_group.cpp recurrent.cpp schedules.cpp state_loading.cpp
  update_rules.cpp)
