"""CrossHair contracts on the concrete algebra."""
