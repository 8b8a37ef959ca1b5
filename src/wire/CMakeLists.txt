proverb_folder(wire base ${CMAKE_DL_LIBS})
