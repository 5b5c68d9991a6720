"""What a symbolic run reads and changes: its inputs, paths, memory and events."""
