"""An image as a relocatable ELF file, and the C header that calls it."""
