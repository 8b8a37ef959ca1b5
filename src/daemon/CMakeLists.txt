proverb_folder(daemon proxy streams)
