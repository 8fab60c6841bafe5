"""Anvil's workflow on our engine: a dataset's task is three trees and a generated scenario."""
