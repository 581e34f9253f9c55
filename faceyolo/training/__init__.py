"""The trainer and what it needs: schedule, optimisers, validation and logs."""
