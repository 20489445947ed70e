"""The blocks of the engine, each built from its record in `sqnet.hdl.engine.plan`."""
