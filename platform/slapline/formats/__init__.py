"""Reading and writing files: images, transactions, archives, results and annotations."""
