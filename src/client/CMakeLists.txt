proverb_folder(client engine fabric)
