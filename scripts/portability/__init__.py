"""`make portability`: every shader through each platform's compiler. See docs/portability.md."""
