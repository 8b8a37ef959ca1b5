proverb_folder(daemon fabric)
