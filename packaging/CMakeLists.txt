# The command finds the libraries in ../lib/proverb, so these two folders are fixed. The loader does
# not search there, so no program gets the libraries unless it asks.
install(TARGETS proverb RUNTIME DESTINATION bin)
install(TARGETS ibverbs rdmacm LIBRARY DESTINATION lib/proverb)

install(FILES proverb.service DESTINATION lib/systemd/system)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME proverb.conf)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME proverb)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/proverb RENAME copyright)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/proverb)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CONTRIBUTING.md
  DESTINATION share/doc/proverb)

find_program(SCDOC scdoc)
if(SCDOC)
  foreach(page proverb.1 proverb.conf.5)
    set(source ${CMAKE_CURRENT_SOURCE_DIR}/${page}.scd)
    add_custom_command(OUTPUT ${page}.gz DEPENDS ${source}
      COMMAND ${SCDOC} < ${source} > ${page}
      COMMAND gzip -9nf ${page})
    string(REGEX MATCH "[0-9]$" section ${page})
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page}.gz DESTINATION share/man/man${section})
    list(APPEND pages ${page}.gz)
  endforeach()
  add_custom_target(man_pages ALL DEPENDS ${pages})
else()
  install(CODE "message(WARNING \"There is no scdoc, so the man pages are left out.\")")
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Proverb authors <proverb@example.invalid>" CACHE STRING
  "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "RDMA device in user space for unmodified programs")
set(CPACK_PACKAGE_DESCRIPTION
  "Proverb gives libibverbs, librdmacm and DAT programs an RDMA device with no
NIC, root or kernel module. Only programs that are started with \"proverb run\"
see it.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The daemon loads these only for a real NIC.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libibverbs1, librdmacm1, ibverbs-providers")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "ibverbs-utils, perftest")
include(CPack)
