"""Git repositories that Tribranch trusts: mirrors, trees and patches."""
