proverb_folder(proxy wire)
