"""8-bit grey PNG, the usual form of slaps and crops, written and read several times faster than by Pillow."""
