"""What every stage knows about text: how bytes become it, and where C++ has its comments and literals."""
