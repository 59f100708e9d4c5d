from hypothesis import settings

settings.register_profile("granulo", derandomize=True, deadline=None, database=None)
settings.load_profile("granulo")
