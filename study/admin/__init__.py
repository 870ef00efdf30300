"""The researchers' web interface. A researcher can access only the studies shared with them."""

from django.contrib import admin
from django.contrib.auth.models import User

from study.admin.researchers import ResearcherAdmin
from study.admin.studies import StudyAdmin
from study.models import Study

admin.site.register(Study, StudyAdmin)
admin.site.unregister(User)
admin.site.register(User, ResearcherAdmin)
admin.site.site_header = admin.site.site_title = "whichreal"
admin.site.site_url = None
admin.site.enable_nav_sidebar = False
