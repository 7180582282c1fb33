"""Turns a jitted JAX function into a program, whose lookups are routed."""

from shardroute.jax._convert import convert

__all__ = ["convert"]
