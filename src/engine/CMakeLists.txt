proverb_folder(engine wire)
