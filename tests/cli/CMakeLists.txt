foreach(program awkward_program send_to)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE ibverbs Threads::Threads)
endforeach()
set(programs PROVERB=$<TARGET_FILE:proverb> AWKWARD=$<TARGET_FILE:awkward_program>
  SEND_TO=$<TARGET_FILE:send_to>)

foreach(test life errors usage)
  add_test(NAME cli.${test} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${test}.sh)
  set_tests_properties(cli.${test} PROPERTIES LABELS cli TIMEOUT 180 ENVIRONMENT "${programs}")
endforeach()
