"""What a run is, on any engine: data, outcomes, instances and assertions."""
