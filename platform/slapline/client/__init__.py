"""The API's client behind `slapline submit`. It needs no server library."""
