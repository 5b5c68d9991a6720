"""From IR to plainer IR. The JIT and the exporters share it."""
