proverb_folder(base Threads::Threads)
