"""The ways to make a sandbox: bubblewrap, Docker, and separate users inside an image."""
