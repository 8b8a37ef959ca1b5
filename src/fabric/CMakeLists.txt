# What programs load needs libc alone. The streams between hosts are the daemon's.
file(GLOB links CONFIGURE_DEPENDS shm_*.c tcp_*.c)
add_library(fabric STATIC ${links})
target_link_libraries(fabric PUBLIC wire)
