"""Results that leave the workspace: notifications and write-back."""
