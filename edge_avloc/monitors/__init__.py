"""What watches for faults. It only watches, and hands back warnings and corrections."""
