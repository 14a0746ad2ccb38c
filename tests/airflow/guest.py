from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class GuestAuthManager(SimpleAuthManager):
    """The guest may see all of `average`, the runs but not the data of `cricket`, and nothing of any other DAG."""

    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        if user.username == "guest":
            dag = details and details.id
            return dag == "average" or (dag == "cricket" and access_entity.name == "RUN")
        return super().is_authorized_dag(method=method, user=user, access_entity=access_entity, details=details)
