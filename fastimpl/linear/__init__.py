"""The linear IR: its buffer, the folder that fills it, and the placement that readies it for assembly."""
