# What programs load needs libc alone. The streams between hosts are the daemon's.
file(GLOB links CONFIGURE_DEPENDS shm_*.c tcp_*.c)
add_library(fabric STATIC ${links})
target_link_libraries(fabric PUBLIC wire)

find_package(OpenSSL 1.1.1 REQUIRED)
file(GLOB streams CONFIGURE_DEPENDS stream_*.c verbs_*.c)
add_library(streams STATIC ${streams})
target_link_libraries(streams PUBLIC fabric OpenSSL::SSL ${CMAKE_DL_LIBS})
