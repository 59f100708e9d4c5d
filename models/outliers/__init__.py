"""Scoring how unusual each event is, and flagging a known share of ordinary ones."""
