"""A small Django project with an admin site. CELLSYNC_POSTGRES names its database."""

import os

from django.core.management import execute_from_command_line

os.environ["DJANGO_SETTINGS_MODULE"] = "settings"
execute_from_command_line()
